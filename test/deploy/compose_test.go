//go:build e2e

package deploy_test

import (
	"encoding/json"
	"net"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// No engine runs here, so the services' programs run as plain processes, with the file's settings.
func TestTheComposeTrialLoadsItsSampleEvents(t *testing.T) {
	t.Parallel()
	var project struct {
		Services map[string]struct {
			Image       string
			Command     []string
			Environment map[string]string
			Volumes     []struct{ Source string }
			Ports       []struct {
				HostIP string `json:"host_ip"`
			}
		}
	}
	rendered := run(t, tool(t, "conda/bin/docker-compose", "-f", "docker/compose.yaml", "--profile", "tools", "config", "--format", "json"))
	ok(t, json.Unmarshal([]byte(rendered), &project))
	for name, service := range project.Services {
		for _, port := range service.Ports {
			if port.HostIP != "127.0.0.1" {
				t.Errorf("%s publishes a port on %q", name, port.HostIP)
			}
		}
	}
	if _, tag, _ := strings.Cut(project.Services["aws"].Image, ":"); !strings.Contains(read("requirements.txt"), "]=="+tag+"\n") {
		t.Errorf("the trial has moto %s, and this test another", tag)
	}

	port := freePort()
	start(t, tool(t, "venv/bin/moto_server", "--host", "127.0.0.1", "--port", port))
	eventually(t, "moto to listen", func() bool {
		connection, err := net.Dial("tcp", "127.0.0.1:"+port)
		return err == nil && connection.Close() == nil
	})
	moto := &site{t: t, url: "http://127.0.0.1:" + port, healthPort: freePort()}
	environment := func(service string) (variables []string) {
		for name, value := range project.Services[service].Environment {
			variables = append(variables, name+"="+value)
		}
		return append(variables, "HOME="+t.TempDir())
	}
	trial := func(name string, args ...string) string {
		service := project.Services[name]
		args = slices.Concat([]string{service.Volumes[0].Source}, service.Command, args)
		return run(t, moto.command(environment(name), tool(t, "venv/bin/python").Path, args...))
	}

	loadQuietly(t, "", environment("loader"))
	trial("setup")
	trial("setup") // as on a second `up` beside a running emulator
	loader := start(t, moto.command(environment("loader"), binary))
	trial("feed", "--seconds", "2")
	eventually(t, "the events to be read", func() bool {
		_, metrics := moto.get("/metrics")
		return strings.Contains(metrics, "\ns3loader_records_in_total 40\n")
	})
	loader.stop()

	listing, lines := trial("list"), map[string]int{}
	for line := range strings.Lines(listing) {
		fields := strings.Fields(line)
		lines[strings.Split(fields[2], "/")[3]] += must(strconv.Atoi(fields[0]))
	}
	if lines["enriched"] != 38 || lines["bad-rows"] != 2 {
		t.Errorf("want 38 events and 2 bad rows:\n%s", listing)
	}
}
