AWSTemplateFormatVersion: "2010-09-09"
Description: s3-loader as a Fargate service, with its role, lease table, logs, scaling and alarms.

Parameters:
  Image:
    Type: String
    Description: The image, with its tag, in this account's ECR in this region.
    MinLength: 1
  VpcId:
    Type: AWS::EC2::VPC::Id
  SubnetIds:
    Type: List<AWS::EC2::Subnet::Id>
    Description: Subnets that can reach Kinesis, DynamoDB, S3, ECR and CloudWatch Logs.
  AssignPublicIp:
    Type: String
    Description: ENABLED for public subnets. No port is open either way.
    AllowedValues: [DISABLED, ENABLED]
    Default: DISABLED

  StreamName:
    Type: String
    AllowedPattern: '[\w.-]+'
  ShardCount:
    Type: Number
    Description: The stream's open shards, and so the most tasks. Update it after a reshard.
    MinValue: 1
  Purpose:
    Type: String
    AllowedValues: [ENRICHED_EVENTS, SELF_DESCRIBING, JSON]
    Default: ENRICHED_EVENTS
  RetrievalMode:
    Type: String
    AllowedValues: [Polling, FanOut]
    Default: Polling
  InitialPosition:
    Type: String
    Description: Where a shard with no checkpoint starts.
    AllowedValues: [TRIM_HORIZON, LATEST]
    Default: TRIM_HORIZON
  AppName:
    Type: String
    Description: Names the lease table and the fan-out consumer. A new name starts without checkpoints.
    AllowedPattern: '[\w.-]{3,128}'
  CreateLeaseTable:
    Type: String
    Description: Set false to use a table that exists, such as that of the loader being replaced.
    AllowedValues: ["true", "false"]
    Default: "true"

  BucketName:
    Type: String
    AllowedPattern: '[a-z0-9.-]{3,63}'
  # The prefixes go into the role's policy, so they hold nothing that IAM or the loader would read as more than text.
  GoodPrefix:
    Type: String
    Description: The folder for good records, with no slash at either end.
    AllowedPattern: '[\w=-][\w.=-]*(/[\w=-][\w.=-]*)*'
    Default: enriched
  PartitionFormat:
    Type: String
    Description: Folders below GoodPrefix, such as date={yyyy}-{MM}-{dd}. Empty leaves the loader's default.
    Default: ""
  BadPrefix:
    Type: String
    Description: The folder for bad rows. It may be empty if BadStreamName is set.
    AllowedPattern: '([\w=-][\w.=-]*(/[\w=-][\w.=-]*)*)?'
    Default: bad-rows
  BadStreamName:
    Type: String
    Description: A stream for bad rows, or empty.
    AllowedPattern: '[\w.-]*'
    Default: ""

  ObjectKeyArn:
    Type: String
    Description: A KMS key for the objects, or empty. Give it also if it is the bucket's default key.
    AllowedPattern: '(arn:[\w-]+:kms:[\w-]+:\d{12}:key/[\w-]+)?'
    Default: ""
  StreamKeyArn:
    Type: String
    Description: The stream's customer managed KMS key, or empty.
    AllowedPattern: '(arn:[\w-]+:kms:[\w-]+:\d{12}:key/[\w-]+)?'
    Default: ""
  BadStreamKeyArn:
    Type: String
    Description: The bad stream's customer managed KMS key, or empty.
    AllowedPattern: '(arn:[\w-]+:kms:[\w-]+:\d{12}:key/[\w-]+)?'
    Default: ""

  MaxBytes:
    Type: String
    Description: batching.maxBytes. Memory must follow it.
    Default: 64MiB
  MaxDelay:
    Type: String
    Description: batching.maxDelay. FreshnessAlarmSeconds must stay well above it.
    Default: 2m
  Cpu:
    Type: Number
    Description: 1024 is one vCPU.
    AllowedValues: [256, 512, 1024, 2048, 4096]
    Default: 512
  Memory:
    Type: Number
    Description: In MiB. Fargate takes from 2 to 8 times Cpu.
    MinValue: 512
    Default: 1024
  Architecture:
    Type: String
    AllowedValues: [X86_64, ARM64]
    Default: X86_64
  MinTasks:
    Type: Number
    Description: At most ShardCount.
    MinValue: 1
    Default: 1

  FreshnessAlarmSeconds:
    Type: Number
    MinValue: 60
    Default: 600
  AlarmEmail:
    Type: String
    Description: An address to subscribe to the alarms' topic, or empty.
    Default: ""

Rules:
  BadRowsHaveADestination:
    Assertions:
      - Assert: !Or [!Not [!Equals [!Ref BadPrefix, ""]], !Not [!Equals [!Ref BadStreamName, ""]]]
        AssertDescription: Set BadPrefix, BadStreamName or both.

Conditions:
  NewTable: !Equals [!Ref CreateLeaseTable, "true"]
  FanOut: !Equals [!Ref RetrievalMode, FanOut]
  HasPartitionFormat: !Not [!Equals [!Ref PartitionFormat, ""]]
  HasBadPrefix: !Not [!Equals [!Ref BadPrefix, ""]]
  HasBadStream: !Not [!Equals [!Ref BadStreamName, ""]]
  HasObjectKey: !Not [!Equals [!Ref ObjectKeyArn, ""]]
  HasStreamKey: !Not [!Equals [!Ref StreamKeyArn, ""]]
  HasBadStreamKey: !Not [!Equals [!Ref BadStreamKeyArn, ""]]
  HasAlarmEmail: !Not [!Equals [!Ref AlarmEmail, ""]]

Resources:
  # It outlives the stack, because it holds the checkpoints.
  LeaseTable:
    Type: AWS::DynamoDB::Table
    Condition: NewTable
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      TableName: !Ref AppName
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions: [{ AttributeName: leaseKey, AttributeType: S }]
      KeySchema: [{ AttributeName: leaseKey, KeyType: HASH }]

  # It outlives the stack, so that the reason for a failed first start can be read.
  Logs:
    Type: AWS::Logs::LogGroup
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      RetentionInDays: 30

  TaskRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: { Service: ecs-tasks.amazonaws.com }
            Action: sts:AssumeRole
            Condition: { StringEquals: { "aws:SourceAccount": !Ref "AWS::AccountId" } }
      Policies:
        - PolicyName: load
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: ReadStream
                Effect: Allow
                Action: ["kinesis:DescribeStreamSummary", "kinesis:GetRecords", "kinesis:GetShardIterator", "kinesis:ListShards"]
                Resource: !Sub arn:${AWS::Partition}:kinesis:${AWS::Region}:${AWS::AccountId}:stream/${StreamName}
              - Sid: KeepLeases
                Effect: Allow
                Action: ["dynamodb:DeleteItem", "dynamodb:DescribeTable", "dynamodb:GetItem", "dynamodb:PutItem", "dynamodb:Scan", "dynamodb:UpdateItem"]
                Resource: !Sub arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AppName}
              - Sid: StoreRecords
                Effect: Allow
                Action: ["s3:GetObject", "s3:PutObject"]
                Resource: !Sub arn:${AWS::Partition}:s3:::${BucketName}/${GoodPrefix}/*
              # Reading lets a task find out what another had stored when it died. A start tests that on an empty object.
              - Sid: FindObjects
                Effect: Allow
                Action: s3:ListBucket
                Resource: !Sub arn:${AWS::Partition}:s3:::${BucketName}
              - Sid: RemoveTestOfRecords
                Effect: Allow
                Action: s3:DeleteObject
                Resource: !Sub arn:${AWS::Partition}:s3:::${BucketName}/${GoodPrefix}/_check-*
              - !If
                - FanOut
                - Sid: RegisterConsumer
                  Effect: Allow
                  Action: kinesis:RegisterStreamConsumer
                  Resource: !Sub arn:${AWS::Partition}:kinesis:${AWS::Region}:${AWS::AccountId}:stream/${StreamName}
                - !Ref AWS::NoValue
              - !If
                - FanOut
                - Sid: UseConsumer
                  Effect: Allow
                  Action: ["kinesis:DescribeStreamConsumer", "kinesis:SubscribeToShard"]
                  Resource:
                    - !Sub arn:${AWS::Partition}:kinesis:${AWS::Region}:${AWS::AccountId}:stream/${StreamName}/consumer/${AppName}
                    - !Sub arn:${AWS::Partition}:kinesis:${AWS::Region}:${AWS::AccountId}:stream/${StreamName}/consumer/${AppName}:*
                - !Ref AWS::NoValue
              - !If
                - HasBadPrefix
                - Sid: StoreBadRows
                  Effect: Allow
                  Action: ["s3:GetObject", "s3:PutObject"]
                  Resource: !Sub arn:${AWS::Partition}:s3:::${BucketName}/${BadPrefix}/*
                - !Ref AWS::NoValue
              - !If
                - HasBadPrefix
                - Sid: RemoveTestOfBadRows
                  Effect: Allow
                  Action: s3:DeleteObject
                  Resource: !Sub arn:${AWS::Partition}:s3:::${BucketName}/${BadPrefix}/_check-*
                - !Ref AWS::NoValue
              - !If
                - HasBadStream
                - Sid: SendBadRows
                  Effect: Allow
                  Action: ["kinesis:DescribeStreamSummary", "kinesis:PutRecords"]
                  Resource: !Sub arn:${AWS::Partition}:kinesis:${AWS::Region}:${AWS::AccountId}:stream/${BadStreamName}
                - !Ref AWS::NoValue
              - !If
                - HasObjectKey
                - Sid: EncryptObjects
                  Effect: Allow
                  # A bucket with S3 Bucket Keys asks for Decrypt on a write too.
                  Action: ["kms:Decrypt", "kms:GenerateDataKey"]
                  Resource: !Ref ObjectKeyArn
                  Condition: { StringEquals: { "kms:ViaService": !Sub "s3.${AWS::Region}.amazonaws.com" } }
                - !Ref AWS::NoValue
              - !If
                - HasStreamKey
                - Sid: DecryptStream
                  Effect: Allow
                  Action: kms:Decrypt
                  Resource: !Ref StreamKeyArn
                  Condition: { StringEquals: { "kms:ViaService": !Sub "kinesis.${AWS::Region}.amazonaws.com" } }
                - !Ref AWS::NoValue
              - !If
                - HasBadStreamKey
                - Sid: EncryptBadRows
                  Effect: Allow
                  Action: kms:GenerateDataKey
                  Resource: !Ref BadStreamKeyArn
                  Condition: { StringEquals: { "kms:ViaService": !Sub "kinesis.${AWS::Region}.amazonaws.com" } }
                - !Ref AWS::NoValue

  ExecutionRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: { Service: ecs-tasks.amazonaws.com }
            Action: sts:AssumeRole
            Condition: { StringEquals: { "aws:SourceAccount": !Ref "AWS::AccountId" } }
      Policies:
        - PolicyName: pull-and-log
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ecr:GetAuthorizationToken # takes no resource
                Resource: "*"
              - Effect: Allow
                Action: ["ecr:BatchCheckLayerAvailability", "ecr:BatchGetImage", "ecr:GetDownloadUrlForLayer"]
                Resource: !Sub arn:${AWS::Partition}:ecr:${AWS::Region}:${AWS::AccountId}:repository/*
              - Effect: Allow
                Action: ["logs:CreateLogStream", "logs:PutLogEvents"]
                Resource: !GetAtt Logs.Arn

  SecurityGroup:
    Type: AWS::EC2::SecurityGroup
    Properties:
      GroupDescription: s3-loader - HTTPS out, nothing in
      VpcId: !Ref VpcId
      SecurityGroupEgress: [{ IpProtocol: tcp, FromPort: 443, ToPort: 443, CidrIp: 0.0.0.0/0 }]

  Cluster:
    Type: AWS::ECS::Cluster

  TaskDefinition:
    Type: AWS::ECS::TaskDefinition
    Properties:
      RequiresCompatibilities: [FARGATE]
      NetworkMode: awsvpc
      RuntimePlatform: { OperatingSystemFamily: LINUX, CpuArchitecture: !Ref Architecture }
      Cpu: !Ref Cpu
      Memory: !Ref Memory
      TaskRoleArn: !GetAtt TaskRole.Arn
      ExecutionRoleArn: !GetAtt ExecutionRole.Arn
      ContainerDefinitions:
        - Name: s3-loader
          Image: !Ref Image
          # The loader reads its limit from the container's cgroup, which need not show the task's.
          Memory: !Ref Memory
          ReadonlyRootFilesystem: true
          LinuxParameters: { Capabilities: { Drop: [ALL] } }
          # The most that Fargate allows. A drain ends as soon as it can, and the rest is for riding out a fault.
          StopTimeout: 120
          # ECS replaces a task that fails this, so it asks /live, which passes during an outage.
          HealthCheck:
            Command: [CMD, /usr/local/bin/s3-loader, health, --live]
            Interval: 30
            Timeout: 10
            Retries: 3
            StartPeriod: 15
          LogConfiguration:
            LogDriver: awslogs
            Options:
              awslogs-group: !Ref Logs
              awslogs-region: !Ref AWS::Region
              awslogs-stream-prefix: loader
              mode: non-blocking
          Environment:
            - { Name: AWS_REGION, Value: !Ref "AWS::Region" }
            - { Name: S3_LOADER_PURPOSE, Value: !Ref Purpose }
            - { Name: S3_LOADER_INPUT__STREAM_NAME, Value: !Ref StreamName }
            # Naming the table makes the service wait for it.
            - { Name: S3_LOADER_INPUT__APP_NAME, Value: !If [NewTable, !Ref LeaseTable, !Ref AppName] }
            - { Name: S3_LOADER_INPUT__RETRIEVAL_MODE__TYPE, Value: !Ref RetrievalMode }
            - { Name: S3_LOADER_INPUT__INITIAL_POSITION__TYPE, Value: !Ref InitialPosition }
            - { Name: S3_LOADER_OUTPUT__GOOD__PATH, Value: !Sub "s3://${BucketName}/${GoodPrefix}" }
            - !If [HasPartitionFormat, { Name: S3_LOADER_OUTPUT__GOOD__PARTITION_FORMAT, Value: !Ref PartitionFormat }, !Ref "AWS::NoValue"]
            - !If [HasObjectKey, { Name: S3_LOADER_OUTPUT__GOOD__KMS_KEY_ID, Value: !Ref ObjectKeyArn }, !Ref "AWS::NoValue"]
            - !If [HasBadPrefix, { Name: S3_LOADER_OUTPUT__BAD__PATH, Value: !Sub "s3://${BucketName}/${BadPrefix}" }, !Ref "AWS::NoValue"]
            - !If [HasBadStream, { Name: S3_LOADER_OUTPUT__BAD__STREAM_NAME, Value: !Ref BadStreamName }, !Ref "AWS::NoValue"]
            - { Name: S3_LOADER_BATCHING__MAX_BYTES, Value: !Ref MaxBytes }
            - { Name: S3_LOADER_BATCHING__MAX_DELAY, Value: !Ref MaxDelay }
            - { Name: S3_LOADER_SHUTDOWN_TIMEOUT, Value: 110s }
            - { Name: S3_LOADER_MONITORING__METRICS__EMF__ENABLED, Value: "true" }
            - { Name: S3_LOADER_MONITORING__METRICS__EMF__DIMENSIONS, Value: !Sub '{"Loader": "${AWS::StackName}"}' }

  # It has no DesiredCount, so that a stack update leaves the count to the scaling policies.
  Service:
    Type: AWS::ECS::Service
    Properties:
      Cluster: !Ref Cluster
      TaskDefinition: !Ref TaskDefinition
      LaunchType: FARGATE
      PropagateTags: SERVICE
      NetworkConfiguration:
        AwsvpcConfiguration:
          Subnets: !Ref SubnetIds
          SecurityGroups: [!Ref SecurityGroup]
          AssignPublicIp: !Ref AssignPublicIp
      DeploymentConfiguration:
        MinimumHealthyPercent: 100
        MaximumPercent: 200
        # The breaker undoes a release that exits. The alarm undoes one that is alive but cannot load.
        DeploymentCircuitBreaker: { Enable: true, Rollback: true }
        Alarms: { Enable: true, Rollback: true, AlarmNames: [!Ref UnhealthyAlarm] }

  # One task reads a shard, so more tasks than shards would idle.
  TaskCount:
    Type: AWS::ApplicationAutoScaling::ScalableTarget
    Properties:
      ServiceNamespace: ecs
      ScalableDimension: ecs:service:DesiredCount
      ResourceId: !Sub service/${Cluster}/${Service.Name}
      MinCapacity: !Ref MinTasks
      MaxCapacity: !Ref ShardCount

  ScaleOut:
    Type: AWS::ApplicationAutoScaling::ScalingPolicy
    Properties:
      PolicyName: scale-out
      PolicyType: StepScaling
      ScalingTargetId: !Ref TaskCount
      StepScalingPolicyConfiguration:
        AdjustmentType: PercentChangeInCapacity
        MinAdjustmentMagnitude: 1
        Cooldown: 300
        StepAdjustments: [{ MetricIntervalLowerBound: 0, ScalingAdjustment: 50 }]

  ScaleIn:
    Type: AWS::ApplicationAutoScaling::ScalingPolicy
    Properties:
      PolicyName: scale-in
      PolicyType: StepScaling
      ScalingTargetId: !Ref TaskCount
      StepScalingPolicyConfiguration:
        AdjustmentType: ChangeInCapacity
        Cooldown: 900
        StepAdjustments: [{ MetricIntervalLowerBound: 0, ScalingAdjustment: -1 }]

  Behind:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Adds tasks. Lag during an outage does not count, since more tasks would not help.
      Metrics:
        - { Id: behind, Expression: "IF(unhealthy < 1, lag, 0)" }
        - Id: lag
          ReturnData: false
          MetricStat:
            Metric: { Namespace: s3-loader, MetricName: MaxLagSeconds, Dimensions: [{ Name: Loader, Value: !Ref "AWS::StackName" }] }
            Stat: Maximum
            Period: 60
        - Id: unhealthy
          ReturnData: false
          MetricStat:
            Metric: { Namespace: s3-loader, MetricName: Unhealthy, Dimensions: [{ Name: Loader, Value: !Ref "AWS::StackName" }] }
            Stat: Maximum
            Period: 60
      ComparisonOperator: GreaterThanThreshold
      Threshold: 60
      EvaluationPeriods: 3
      TreatMissingData: notBreaching
      AlarmActions: [!Ref ScaleOut]

  # Low lag alone would remove the very task that cured the lag. Losing one task at most doubles the
  # load of the rest, so from under 30% of their CPU they still have room.
  Spare:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Removes a task after 30 minutes with no lag and little CPU. ALARM is its normal state on a quiet stream.
      Metrics:
        - { Id: spare, Expression: "IF(lag < 10 AND cpu < 30, 1, 0)" }
        - Id: lag
          ReturnData: false
          MetricStat:
            Metric: { Namespace: s3-loader, MetricName: MaxLagSeconds, Dimensions: [{ Name: Loader, Value: !Ref "AWS::StackName" }] }
            Stat: Maximum
            Period: 300
        - Id: cpu
          ReturnData: false
          MetricStat:
            Metric:
              Namespace: AWS/ECS
              MetricName: CPUUtilization
              Dimensions: [{ Name: ClusterName, Value: !Ref Cluster }, { Name: ServiceName, Value: !GetAtt Service.Name }]
            Stat: Average
            Period: 300
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      EvaluationPeriods: 6
      TreatMissingData: notBreaching
      AlarmActions: [!Ref ScaleIn]

  AlarmTopic:
    Type: AWS::SNS::Topic

  AlarmSubscription:
    Type: AWS::SNS::Subscription
    Condition: HasAlarmEmail
    Properties: { TopicArn: !Ref AlarmTopic, Protocol: email, Endpoint: !Ref AlarmEmail }

  # This and the next count silence as a fault, so they wait for the service's first reports.
  FreshnessAlarm:
    Type: AWS::CloudWatch::Alarm
    DependsOn: Service
    Properties:
      AlarmDescription: Records have waited too long to be stored, or no task reports.
      Namespace: s3-loader
      MetricName: FreshnessSeconds
      Dimensions: [{ Name: Loader, Value: !Ref "AWS::StackName" }]
      Statistic: Maximum
      Period: 60
      EvaluationPeriods: 5
      ComparisonOperator: GreaterThanThreshold
      Threshold: !Ref FreshnessAlarmSeconds
      TreatMissingData: breaching
      AlarmActions: [!Ref AlarmTopic]
      OKActions: [!Ref AlarmTopic]

  NoLeasesAlarm:
    Type: AWS::CloudWatch::Alarm
    DependsOn: Service
    Properties:
      AlarmDescription: No task holds a lease, so nothing is read and freshness says nothing.
      Namespace: s3-loader
      MetricName: Leases
      Dimensions: [{ Name: Loader, Value: !Ref "AWS::StackName" }]
      Statistic: Maximum
      Period: 60
      EvaluationPeriods: 5
      ComparisonOperator: LessThanThreshold
      Threshold: 1
      TreatMissingData: breaching
      AlarmActions: [!Ref AlarmTopic]
      OKActions: [!Ref AlarmTopic]

  UnhealthyAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A task cannot read, store or keep its leases. Its log says why.
      Namespace: s3-loader
      MetricName: Unhealthy
      Dimensions: [{ Name: Loader, Value: !Ref "AWS::StackName" }]
      Statistic: Maximum
      Period: 60
      EvaluationPeriods: 3
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]
      OKActions: [!Ref AlarmTopic]

  BadRowsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Records could not be loaded, and were kept as bad rows.
      Namespace: s3-loader
      MetricName: BadRows
      Dimensions: [{ Name: Loader, Value: !Ref "AWS::StackName" }]
      Statistic: Sum
      Period: 900
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  ExpiredPositionsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A checkpoint had left the stream's retention. Records may have expired unread.
      Namespace: s3-loader
      MetricName: ExpiredPositions
      Dimensions: [{ Name: Loader, Value: !Ref "AWS::StackName" }]
      Statistic: Sum
      Period: 900
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

Outputs:
  LogGroup:
    Value: !Ref Logs
  AlarmTopicArn:
    Description: Subscribe your pager to this.
    Value: !Ref AlarmTopic
  TaskRoleArn:
    Description: For key and bucket policies.
    Value: !GetAtt TaskRole.Arn
