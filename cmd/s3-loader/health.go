package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"s3-loader/config"
)

// healthTimeout is inside the 5 seconds that ECS gives a health check by default.
const healthTimeout = 4 * time.Second

const portVariable = "S3_LOADER_MONITORING__HEALTH_PROBE__PORT"

// healthCommand is for images that have no shell or curl.
func healthCommand() *cobra.Command {
	var live, ready bool
	var port uint16
	cmd := &cobra.Command{
		Use:   "health",
		Short: "Ask the loader on this machine for its health",
		Long: "Asks the loader on this machine for its health, and exits 0 if it answers 200. It needs no valid config.\n" +
			"Use --live where a failure restarts the container. The other checks fail during an outage, which a restart cannot mend.",
		Example: "  s3-loader health --live",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			path := "/health"
			switch {
			case live && ready:
				return errors.New("give --live or --ready, not both")
			case live:
				path = "/live"
			case ready:
				path = "/ready"
			}
			address, ignored := healthAddress(configPath(cmd), os.Environ(), int(port))
			if ignored != nil {
				fmt.Fprintf(cmd.ErrOrStderr(), "warning: asking %s, since not all settings can be read: %v\n", address, ignored)
			}
			answer, err := askHealth(cmd.Context(), address, path)
			if err == nil {
				fmt.Fprintln(cmd.OutOrStdout(), answer)
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&live, "live", false, "ask /live, which passes during an outage")
	cmd.Flags().BoolVar(&ready, "ready", false, "ask /ready, which gives the reason for a failure")
	cmd.Flags().Uint16Var(&port, "port", 0, "the health `PORT` (default: monitoring.healthProbe.port, or else 8000)")
	return cmd
}

// healthAddress is where a loader with this config file and environment serves its health. A port other
// than 0 wins over both. The rest of the config need not be valid: what cannot be read is left out,
// and ignored says why.
func healthAddress(path string, environ []string, port int) (address string, ignored error) {
	host, configuredPort, ignored := config.LoadHealthAddress(path, environ)
	// Go listens on both families for either wildcard.
	if net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}
	return net.JoinHostPort(host, strconv.Itoa(cmp.Or(port, configuredPort))), ignored
}

// askHealth returns nil if the loader at address answers 200 on path, and its answer either way.
func askHealth(ctx context.Context, address, path string) (answer string, err error) {
	target := url.URL{Scheme: "http", Host: address, Path: path}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String(), nil)
	if err != nil {
		return "", err
	}
	// Unlike the default one, this transport uses no proxy.
	client := http.Client{
		Transport: &http.Transport{DisableKeepAlives: true}, Timeout: healthTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	reply, err := client.Do(request)
	if err != nil {
		return "", fmt.Errorf("no loader answers (%w); if it runs on another port, give --port or --config, or set %s", err, portVariable)
	}
	defer reply.Body.Close()
	body, _ := io.ReadAll(io.LimitReader(reply.Body, 2<<10)) // the status alone decides
	answer = strings.TrimSpace(reply.Status + " " + string(body))
	if reply.StatusCode != http.StatusOK {
		return answer, fmt.Errorf("%s answered %s", &target, answer)
	}
	return answer, nil
}
