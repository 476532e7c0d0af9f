package files

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"strings"

	"s3-loader/internal/change/producer"
	"s3-loader/internal/envelope"
)

// The folder of a DynamoDB export has summaryName, other manifests, and a folder of data files.
const (
	summaryName     = "manifest-summary.json"
	maxSummaryBytes = 1 << 20
)

func baseName(file File) string { return path.Base(filepath.ToSlash(file.Name)) }

// isOtherManifest knows the list of an export's files, and the checksums of its manifests.
func isOtherManifest(file File) bool {
	name := baseName(file)
	return name != summaryName && (strings.HasPrefix(name, "manifest-summary.") || strings.HasPrefix(name, "manifest-files."))
}

// readsExports reports whether the files may be those of DynamoDB's exports.
func (r *run) readsExports() bool {
	return !r.replays && r.pipeline.Decoder.Unwrapping().Service == envelope.DynamoDB
}

// readOfDynamoDB is FileReader.Read for a file that may be part of an export.
// A summary has no records, but is refused if its export is of a kind that cannot be loaded.
func (r *run) readOfDynamoDB(reader *envelope.FileReader, file File, body io.Reader, visit envelope.Visit) (envelope.FileResult, error) {
	switch name := baseName(file); {
	case name == summaryName:
		_, err := readSummary(body)
		return envelope.FileResult{}, err
	case strings.HasSuffix(name, ".ion.gz"):
		return envelope.FileResult{}, producer.ErrIonExport
	}
	var export *producer.Export
	var room []byte
	isFirst := true
	return reader.Read(body, func(record envelope.FileRecord) (err error) {
		if isFirst {
			isFirst = false
			if export, err = exportOf(r.reading, file, record.Data); err != nil {
				return err
			}
		}
		if export != nil {
			room = export.AppendRecord(room[:0], record.Data)
			record.Data = room
		}
		return visit(record)
	})
}

// exportOf gives nil for a file that is not a data file of an export.
func exportOf(ctx context.Context, file File, firstRecord []byte) (*producer.Export, error) {
	isData, err := producer.IsExportLine(firstRecord)
	if !isData {
		return nil, err
	}
	const needed = "it holds items of a DynamoDB export, whose table and time only " + summaryName + " gives"
	const remedy = "load the export's whole folder, with that file beside the folder data"
	if file.openAbove == nil {
		return nil, errors.New(needed + "; " + remedy)
	}
	summary, err := file.openAbove(ctx, summaryName)
	if err != nil {
		return nil, fmt.Errorf("%s, and that cannot be opened (%w); %s", needed, err, remedy)
	}
	defer summary.Close()
	export, err := readSummary(summary)
	if err != nil {
		return nil, fmt.Errorf("read its export's %s: %w", summaryName, err)
	}
	return export, nil
}

func readSummary(from io.Reader) (*producer.Export, error) {
	text, err := io.ReadAll(io.LimitReader(from, maxSummaryBytes))
	if err != nil {
		return nil, err
	}
	return producer.ParseExport(text)
}
