package telemetry

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/getsentry/sentry-go"
	"go.uber.org/zap"

	"s3-loader/internal/retry"
	"s3-loader/loader"
)

// reportTimeout bounds one report to statsd or Sentry.
const reportTimeout = 5 * time.Second

// Run serves and reports for as long as work runs, its drain included, and returns work's error.
// The last reports follow, and end within shutdownTimeout of ctx's end.
func (m *Monitor) Run(ctx context.Context, work func(context.Context) error) error {
	var helpers, reporters sync.WaitGroup
	defer helpers.Wait()
	serving, closeServers := context.WithCancel(context.WithoutCancel(ctx))
	defer closeServers()
	working, finish := context.WithCancel(serving)
	reporting, expire := context.WithCancel(serving)
	defer expire()
	// The loader's drain leaves four times this margin.
	timeout := m.options.Config.ShutdownTimeout
	margin := min(timeout/20, 750*time.Millisecond) / 4
	stopWatching := context.AfterFunc(ctx, func() { time.AfterFunc(timeout-margin, expire) })
	defer stopWatching()

	settings := m.options.Config.Monitoring
	err := m.CheckDimensions()
	if err == nil {
		err = m.serve(serving, &helpers, "health and metrics", "monitoring.healthProbe", settings.HealthProbe.Host, settings.HealthProbe.Port, m)
	}
	if err == nil && settings.Pprof.Enabled {
		err = m.serve(serving, &helpers, "pprof", "monitoring.pprof", settings.Pprof.Host, settings.Pprof.Port, profiler())
	}
	if err == nil {
		reporters.Go(func() { m.reportEvery(working, settings.Metrics.Statsd.Period, m.reportStatsd) })
		if settings.Metrics.EMF.Enabled {
			reporters.Go(func() { m.reportEvery(working, settings.Metrics.EMF.Period, m.reportEMF) })
		}
		helpers.Go(func() { m.WatchHealth(working) })
		err = work(ctx)
	}
	last := m.snapshot().Status
	last.Phase = loader.Stopped
	last.Problem = err
	m.Watch(func() loader.Status { return last })
	finish()

	if err != nil && settings.Sentry.DSN != "" {
		reporters.Go(func() { m.warn(m.reportToSentry(err)) })
	}
	m.awaitReporters(reporting, &reporters)
	return err
}

// awaitReporters waits for the last reports, and abandons those that are late.
// A write to a full stdout cannot be cancelled, and the process is about to exit.
func (m *Monitor) awaitReporters(ctx context.Context, reporters *sync.WaitGroup) {
	ctx, cancel := context.WithTimeout(ctx, reportTimeout)
	defer cancel()
	done := make(chan struct{})
	go func() {
		reporters.Wait()
		close(done)
	}()
	select {
	case <-done:
	case <-ctx.Done():
		m.options.Log.Warn("no time is left for the last report to statsd, CloudWatch or Sentry")
	}
}

// serve opens the port that a section of the settings gives, and answers on it until ctx ends.
func (m *Monitor) serve(ctx context.Context, helpers *sync.WaitGroup, what, section, host string, port int, handler http.Handler) error {
	address := net.JoinHostPort(host, strconv.Itoa(port))
	listener, err := net.Listen("tcp", address)
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return fmt.Errorf("cannot serve %s: %s is in use; stop what holds it, or set %s.port", what, address, section)
	case err != nil:
		return fmt.Errorf("cannot serve %s (%w); check %s.host and .port", what, err, section)
	}
	m.options.Log.Info("serving "+what, zap.Stringer("address", listener.Addr()))
	server := &http.Server{Handler: handler, ReadTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	helpers.Go(func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			m.options.Log.Error("stopped serving "+what, zap.Error(err))
		}
	})
	return nil
}

// reportEvery reports every period, and once more when ctx ends.
func (m *Monitor) reportEvery(ctx context.Context, period time.Duration, report func(context.Context, baseline) error) {
	ticks := time.Tick(period)
	since := baseline{}
	for last := false; !last; {
		select {
		case <-ticks:
		case <-ctx.Done():
			last = true
		}
		bounded, cancel := context.WithTimeout(context.WithoutCancel(ctx), reportTimeout)
		m.warn(report(bounded, since))
		cancel()
	}
}

func (m *Monitor) warn(err error) {
	if err != nil {
		m.options.Log.Warn("cannot report; loading is not affected", zap.Error(err))
	}
}

// WatchHealth logs rejections and changes of health, and keeps Problem up to date, until ctx ends. Run calls it.
func (m *Monitor) WatchHealth(ctx context.Context) {
	rejections := m.newRejectionLog()
	defer rejections.warn(0)
	for retry.Sleep(ctx, time.Second) == nil {
		rejections.warn(rejectionWarningInterval)
		s := m.snapshot()
		var problem *string
		if s.unhealthy {
			problem = &s.reason
		}
		wasHealthy := m.problem.Swap(problem) == nil
		switch {
		case s.unhealthy && wasHealthy:
			m.options.Log.Warn("unhealthy", zap.String("reason", s.reason))
		case !s.unhealthy && !wasHealthy:
			m.options.Log.Info("healthy again")
		}
	}
}

// reportToSentry sends the error's text and the user's tags: no stack, breadcrumb or environment variable.
func (m *Monitor) reportToSentry(failure error) error {
	settings := m.options.Config.Monitoring.Sentry
	transport := sentry.NewHTTPSyncTransport()
	transport.Timeout = reportTimeout
	client, err := sentry.NewClient(sentry.ClientOptions{
		Dsn: settings.DSN, Environment: settings.Environment, Release: m.options.Version,
		ServerName: m.options.Config.Input.WorkerIdentifier, Transport: transport,
		Integrations: func([]sentry.Integration) []sentry.Integration { return nil },
	})
	if err != nil {
		return fmt.Errorf("report to Sentry: %w", err)
	}
	defer client.Close()
	event := sentry.NewEvent()
	event.Level = sentry.LevelFatal
	event.Tags = maps.Clone(settings.Tags)
	event.Exception = []sentry.Exception{{Type: "s3-loader failed", Value: failure.Error()}}
	client.CaptureEvent(event, nil, nil)
	return nil
}
