//go:build e2e

package deploy_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"
)

type manifest struct {
	Metadata struct{ Name, Namespace string }
	Data     map[string]string
	Spec     json.RawMessage
}

// render returns the manifests by kind.
func render(t *testing.T) map[string]manifest {
	t.Helper()
	manifests := map[string]manifest{}
	for text := range strings.SplitSeq(run(t, tool(t, "conda/bin/kustomize", "build", "examples/eks")), "\n---\n") {
		var document map[string]any
		var m manifest
		ok(t, yaml.Unmarshal([]byte(text), &document))
		ok(t, json.Unmarshal(must(json.Marshal(document)), &m))
		manifests[document["kind"].(string)] = m
	}
	return manifests
}

type probe struct{ HTTPGet struct{ Path, Port string } }

type podTemplate struct {
	Metadata struct{ Labels map[string]string }
	Spec     struct {
		ServiceAccountName            string
		EnableServiceLinks            *bool
		TerminationGracePeriodSeconds int
		Volumes                       []struct{ ConfigMap struct{ Name string } }
		Containers                    []struct {
			Args []string
			Env  []struct {
				pair
				ValueFrom struct{ FieldRef struct{ FieldPath string } }
			}
			Ports []struct {
				Name          string
				ContainerPort int
			}
			LivenessProbe, ReadinessProbe probe
			Resources                     struct{ Limits struct{ Memory string } }
			SecurityContext               struct{ ReadOnlyRootFilesystem bool }
			VolumeMounts                  []struct{ MountPath string }
		}
	}
}

func podOf(t *testing.T, manifests map[string]manifest) podTemplate {
	var deployment struct{ Template podTemplate }
	ok(t, json.Unmarshal(manifests["Deployment"].Spec, &deployment))
	return deployment.Template
}

func TestTheManifestsReferToEachOther(t *testing.T) {
	t.Parallel()
	manifests := render(t)
	pod := podOf(t, manifests)
	for _, kind := range []string{"Deployment", "PodDisruptionBudget", "PodMonitor"} {
		var spec struct {
			Selector struct{ MatchLabels map[string]string }
		}
		if ok(t, json.Unmarshal(manifests[kind].Spec, &spec)); !maps.Equal(spec.Selector.MatchLabels, pod.Metadata.Labels) {
			t.Errorf("the %s selects %v, and the pods are %v", kind, spec.Selector.MatchLabels, pod.Metadata.Labels)
		}
	}
	if pod.Spec.ServiceAccountName != manifests["ServiceAccount"].Metadata.Name || pod.Spec.Volumes[0].ConfigMap.Name != manifests["ConfigMap"].Metadata.Name {
		t.Errorf("the pod names an account or a map that is not rendered: %+v", pod.Spec)
	}
	if links := pod.Spec.EnableServiceLinks; links == nil || *links || !pod.Spec.Containers[0].SecurityContext.ReadOnlyRootFilesystem {
		t.Error("want no service links, and a read-only root")
	}
	monitor := manifests["PodMonitor"].Metadata
	for _, job := range regexp.MustCompile(`job=\\"(.*?)\\"`).FindAllStringSubmatch(string(manifests["PrometheusRule"].Spec), -1) {
		if job[1] != monitor.Namespace+"/"+monitor.Name {
			t.Errorf("a rule watches the job %q, and the monitor is %+v", job[1], monitor)
		}
	}
}

func TestThePodLoadsSurvivesAnOutageAndServesWhatItsAlertsWatch(t *testing.T) {
	t.Parallel()
	const podName = "s3-loader-5d9c7b-x2x4q"
	s, manifests, mount := newSite(t), render(t), t.TempDir()
	pod := podOf(t, manifests)
	container := pod.Spec.Containers[0]
	for name, text := range manifests["ConfigMap"].Data {
		ok(t, os.WriteFile(filepath.Join(mount, name), []byte(text), 0o600))
	}
	var args, environment []string
	for _, arg := range container.Args {
		args = append(args, strings.Replace(arg, container.VolumeMounts[0].MountPath, mount, 1))
	}
	for _, variable := range container.Env {
		if variable.ValueFrom.FieldRef.FieldPath == "metadata.name" {
			variable.Value = podName
		}
		environment = append(environment, variable.Name+"="+variable.Value)
	}

	cfg := loadQuietly(t, args[1], environment)
	memory := must(strconv.ParseInt(strings.TrimSuffix(container.Resources.Limits.Memory, "Mi"), 10, 64)) << 20
	wantRoom(t, cfg, memory, time.Duration(pod.Spec.TerminationGracePeriodSeconds)*time.Second)
	live, ready, port := container.LivenessProbe.HTTPGet, container.ReadinessProbe.HTTPGet, container.Ports[0]
	if live.Port != port.Name || ready.Port != port.Name || port.ContainerPort != cfg.Monitoring.HealthProbe.Port {
		t.Errorf("the probes ask %s and %s, the pod has %v, and the loader serves %d", live.Port, ready.Port, port, cfg.Monitoring.HealthProbe.Port)
	}

	s.send()
	loader := start(t, s.command(slices.Concat(environment, prompt), binary, args...))
	s.awaitStored()
	s.awaitStatus(ready.Path, http.StatusOK)
	for shard, row := range s.cloud.Rows(appName) {
		if owner := row.Text("leaseOwner"); owner != podName {
			t.Errorf("%s is owned by %q, want the pod", shard, owner)
		}
	}
	_, metrics := s.get("/metrics")
	watched := regexp.MustCompile(`(\w+)\{job=`).FindAllStringSubmatch(string(manifests["PrometheusRule"].Spec), -1)
	if len(watched) == 0 {
		t.Error("found no series in the rules")
	}
	for _, series := range watched {
		// This pod has no mirrors. The tests of the metrics hold the rules for those to their series.
		if !strings.HasPrefix(series[1], "s3loader_mirror_") && !regexp.MustCompile(`(?m)^`+series[1]+`[ {]`).MatchString(metrics) {
			t.Errorf("a rule watches %s, which /metrics lacks", series[1])
		}
	}

	s.beginOutage()
	s.awaitStatus(ready.Path, http.StatusServiceUnavailable)
	if status, _ := s.get(live.Path); status != http.StatusOK {
		t.Errorf("the liveness probe gets %d during an outage", status)
	}
	s.s3Down.Store(false)
	s.awaitStored()
	loader.stop()
	s.wantEachStoredOnce()
}

func TestTheAlertRulesPassTheirUnitTests(t *testing.T) {
	t.Parallel()
	dir, rules, cases := t.TempDir(), render(t)["PrometheusRule"].Spec, read("testdata/alerts.yaml")
	for _, alert := range regexp.MustCompile(`"alert":"(\w+)"`).FindAllStringSubmatch(string(rules), -1) {
		if !strings.Contains(cases, `alertname="`+alert[1]+`"`) {
			t.Errorf("no case fires %s", alert[1])
		}
	}
	ok(t, os.WriteFile(filepath.Join(dir, "rules.yaml"), rules, 0o600))
	ok(t, os.WriteFile(filepath.Join(dir, "cases.yaml"), []byte(cases), 0o600))
	run(t, tool(t, "bin/promtool", "check", "rules", filepath.Join(dir, "rules.yaml")))
	run(t, tool(t, "bin/promtool", "test", "rules", filepath.Join(dir, "cases.yaml")))
}

func TestPrometheusParsesEachQueryOfTheGrafanaDashboard(t *testing.T) {
	t.Parallel()
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	ok(t, json.Unmarshal([]byte(read(filepath.Join(root, "examples/dashboards/grafana.json"))), &dashboard))
	rules := "groups:\n  - name: dashboard\n    rules:\n"
	for p, panel := range dashboard.Panels {
		for q, target := range panel.Targets {
			rules += fmt.Sprintf("      - { record: panel%d_%d, expr: %q }\n", p, q, strings.ReplaceAll(target.Expr, "$__rate_interval", "5m"))
		}
	}
	if !strings.Contains(rules, "s3loader_") {
		t.Fatal("the dashboard has no query")
	}
	file := filepath.Join(t.TempDir(), "rules.yaml")
	ok(t, os.WriteFile(file, []byte(rules), 0o600))
	run(t, tool(t, "bin/promtool", "check", "rules", file))
}
