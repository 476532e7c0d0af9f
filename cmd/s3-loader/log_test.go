package main

import (
	"fmt"
	"log"
	"log/slog"
	"slices"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
)

func TestLibrariesLogThroughZapWithoutTheirAttributes(t *testing.T) {
	core, logs := observer.New(zap.InfoLevel)
	captureLibraryLogs(zap.New(core))
	defer captureLibraryLogs(zap.NewNop())
	slog.Debug("below the level")
	slog.With("value", "secret").WithGroup("group").Info("skipped a value", "value", "secret")
	slog.Warn("mixed row lineage", "partition_key", "secret")
	slog.Log(t.Context(), slog.LevelError+8, "never fatal")
	log.Print("cannot delete a manifest")

	var got []string
	for _, entry := range logs.All() {
		got = append(got, fmt.Sprint(entry.Level, " ", entry.Message, entry.Context))
	}
	want := []string{"info skipped a value[]", "warn mixed row lineage[]", "error never fatal[]", "warn cannot delete a manifest[]"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
