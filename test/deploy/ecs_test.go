//go:build e2e

package deploy_test

import (
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"s3-loader/config"
	"s3-loader/internal/container"
)

type pair struct{ Name, Value string }

type taskContainer struct {
	Environment []pair
	Memory      string
	StopTimeout int
	HealthCheck struct{ Command []string }
}

func (s *stack) container() taskContainer {
	var task struct{ ContainerDefinitions []taskContainer }
	s.decode("TaskDefinition", &task)
	return task.ContainerDefinitions[0]
}

func (c taskContainer) environment() (variables []string) {
	for _, variable := range c.Environment {
		variables = append(variables, variable.Name+"="+variable.Value)
	}
	return variables
}

func TestTheTemplatePassesCfnLint(t *testing.T) {
	t.Parallel()
	run(t, tool(t, "venv/bin/cfn-lint", "--include-checks", "I", "--template", templatePath))
}

func TestTheTaskRunsFromItsEnvironmentWithinItsRole(t *testing.T) {
	t.Parallel()
	for name, parameters := range map[string]map[string]string{
		"defaults": {},
		"every option changed": {
			"RetrievalMode": "FanOut", "CreateLeaseTable": "false", "BadPrefix": "", "BadStreamName": badStreamName,
			"PartitionFormat": "date={yyyy}-{MM}-{dd}", "ObjectKeyArn": objectKey, "StreamKeyArn": streamKey, "BadStreamKeyArn": streamKey,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, stack := newSite(t), newStack(t, parameters)
			var table struct {
				TableName string
				KeySchema []struct{ AttributeName string }
			}
			stack.decode("LeaseTable", &table)
			s.cloud.CreateTable(table.TableName, table.KeySchema[0].AttributeName)
			var role struct {
				Policies []struct{ PolicyDocument json.RawMessage }
			}
			stack.decode("TaskRole", &role)
			var grants []need
			for _, policy := range role.Policies {
				grants = append(grants, grantsOf(t, string(policy.PolicyDocument))...)
			}
			s.exercise(stack.container().environment())
			s.wantLeastPrivilege(grants, parameters["StreamKeyArn"])
		})
	}
}

func TestAPrefixCannotWidenTheRoleOrMissIt(t *testing.T) {
	stack := newStack(t, nil)
	for _, parameter := range []string{"GoodPrefix", "BadPrefix"} {
		for _, prefix := range []string{"*", "a/?", "${aws:username}", "/a", "a/", "a//b", "a/../b", "./a", "a%20b"} {
			if stack.accepts(parameter, prefix) {
				t.Errorf("%s accepts %q", parameter, prefix)
			}
		}
		if !stack.accepts(parameter, "snowplow/v1.0/env=prod") {
			t.Errorf("%s refuses an ordinary prefix", parameter)
		}
	}
}

// wantRoom compares settings with what the platform allows.
func wantRoom(t *testing.T, cfg *config.Config, memory int64, grace time.Duration) {
	t.Helper()
	workload := container.Workload{MaxBytes: cfg.Batching.MaxBytes, Tables: cfg.Output.HasTable()}
	if err := workload.Fit(memory); err != nil {
		t.Error(err)
	}
	if cfg.ShutdownTimeout >= grace {
		t.Errorf("a drain may take %s, and the container is killed after %s", cfg.ShutdownTimeout, grace)
	}
}

// loadQuietly fails the test if an example's settings draw a warning.
func loadQuietly(t *testing.T, file string, environment []string) *config.Config {
	t.Helper()
	cfg, warnings, err := config.Load(file, environment)
	ok(t, err)
	if len(warnings) > 0 {
		t.Errorf("the settings draw warnings: %q", warnings)
	}
	return cfg
}

func TestTheTasksOptionalSettingsDrawNoWarning(t *testing.T) {
	const key = "arn:aws:kms:us-east-1:123456789012:key/1234abcd-12ab-34cd-56ef-1234567890ab"
	stack := newStack(t, map[string]string{
		"RetrievalMode": "FanOut", "PartitionFormat": "{yyyy}/{MM}", "ObjectKeyArn": key, "BadStreamName": "bad", "BadPrefix": "",
	})
	loadQuietly(t, "", stack.container().environment())
}

func TestTheTaskHasRoomAndScalesNoFurtherThanItsShards(t *testing.T) {
	stack := newStack(t, map[string]string{"ShardCount": "7"})
	container := stack.container()
	cfg := loadQuietly(t, "", container.environment())
	wantRoom(t, cfg, must(strconv.ParseInt(container.Memory, 10, 64))<<20, time.Duration(container.StopTimeout)*time.Second)
	var target struct{ MaxCapacity string }
	if stack.decode("TaskCount", &target); target.MaxCapacity != "7" {
		t.Errorf("7 shards allow %s tasks", target.MaxCapacity)
	}
}

type cloudWatchMetric struct {
	Namespace, MetricName string
	Dimensions            []pair
}

// emitted lists the metrics of a line in the embedded metric format.
func emitted(t *testing.T, line string) (metrics []cloudWatchMetric) {
	var values map[string]any
	var report struct {
		AWS struct {
			CloudWatchMetrics []struct {
				Namespace  string
				Dimensions [][]string
				Metrics    []struct{ Name string }
			}
		} `json:"_aws"`
	}
	ok(t, json.Unmarshal([]byte(line), &values))
	ok(t, json.Unmarshal([]byte(line), &report))
	directive := report.AWS.CloudWatchMetrics[0]
	var dimensions []pair
	for _, name := range directive.Dimensions[0] {
		dimensions = append(dimensions, pair{name, values[name].(string)})
	}
	for _, metric := range directive.Metrics {
		metrics = append(metrics, cloudWatchMetric{directive.Namespace, metric.Name, dimensions})
	}
	return metrics
}

func TestTheTaskSurvivesAnOutageAndEmitsWhatItsAlarmsWatch(t *testing.T) {
	t.Parallel()
	s, stack := newSite(t), newStack(t, nil)
	container := stack.container()
	loader := start(t, s.command(append(container.environment(), prompt...), binary))
	s.awaitStatus("/ready", http.StatusOK)
	s.beginOutage()
	command := container.HealthCheck.Command
	if _, inImage := readDockerfile()[""].copied(); !slices.Equal(command[:2], []string{"CMD", inImage}) {
		t.Errorf("the health check is %q, and the image holds only %s", command, inImage)
	}
	run(t, s.command(container.environment(), binary, command[2:]...))
	s.s3Down.Store(false)
	loader.stop()

	line, _, _ := strings.Cut(read(loader.dir, "stdout"), "\n")
	metrics, missingData := emitted(t, line), map[string]string{}
	for name, resource := range stack.Resources {
		if resource.Type != "AWS::CloudWatch::Alarm" {
			continue
		}
		var alarm struct {
			cloudWatchMetric
			TreatMissingData string
			Metrics          []struct {
				MetricStat struct{ Metric cloudWatchMetric }
			}
		}
		stack.decode(name, &alarm)
		missingData[alarm.MetricName] = alarm.TreatMissingData
		watched := []cloudWatchMetric{alarm.cloudWatchMetric}
		for _, query := range alarm.Metrics {
			watched = append(watched, query.MetricStat.Metric)
		}
		for _, w := range watched {
			if w.MetricName != "" && w.Namespace != "AWS/ECS" && !slices.ContainsFunc(metrics, func(m cloudWatchMetric) bool {
				return m.Namespace == w.Namespace && m.MetricName == w.MetricName && slices.Equal(m.Dimensions, w.Dimensions)
			}) {
				t.Errorf("%s watches %v, which is not in %s", name, w, line)
			}
		}
	}
	if missingData["FreshnessSeconds"] != "breaching" || missingData["BadRows"] == "" {
		t.Errorf("want an alarm on bad rows, and one on freshness that silence trips; got %v", missingData)
	}
}
