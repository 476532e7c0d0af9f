# A local trial against moto, an AWS emulator. It needs no AWS account, and keeps nothing.
#   docker compose -f docker/compose.yaml up --build
name: s3-loader-trial

x-emulator: &emulator motoserver/moto:5.1.22

x-aws: &aws
  AWS_ENDPOINT_URL: http://aws:5000
  AWS_REGION: us-east-1
  AWS_ACCESS_KEY_ID: test
  AWS_SECRET_ACCESS_KEY: test
  AWS_EC2_METADATA_DISABLED: "true"

# The emulator's image has Python and boto3.
x-trial: &trial
  image: *emulator
  entrypoint: [python, -u, /trial.py]
  volumes: ["./trial.py:/trial.py:ro"]
  environment: *aws
  init: true

services:
  aws:
    image: *emulator
    init: true

  setup:
    <<: *trial
    command: [setup]
    depends_on: [aws]

  feed:
    <<: *trial
    command: [feed]
    depends_on:
      setup: { condition: service_completed_successfully }

  # docker compose -f docker/compose.yaml run --rm --no-deps list
  list:
    <<: *trial
    command: [list]
    profiles: [tools]

  loader:
    build:
      context: ..
      dockerfile: docker/Dockerfile
    environment:
      <<: *aws
      S3_LOADER_PURPOSE: ENRICHED_EVENTS
      S3_LOADER_INPUT__STREAM_NAME: enriched
      S3_LOADER_OUTPUT__GOOD__PATH: s3://archive/enriched
      S3_LOADER_OUTPUT__GOOD__PATH_STYLE: "true"
      S3_LOADER_OUTPUT__BAD__PATH: s3://archive/bad-rows
      S3_LOADER_BATCHING__MAX_DELAY: 5s
      S3_LOADER_MONITORING__LOGGING__FORMAT: console
    ports: ["127.0.0.1:8000:8000"]
    read_only: true
    cap_drop: [ALL]
    mem_limit: 512m
    # Docker's 10 seconds are less than shutdownTimeout.
    stop_grace_period: 30s
    depends_on:
      setup: { condition: service_completed_successfully }
