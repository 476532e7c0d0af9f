package kcl

import (
	"errors"
	"time"

	libcheckpoint "github.com/vmware/vmware-go-kcl-v2/clientlibrary/checkpoint"
	"github.com/vmware/vmware-go-kcl-v2/clientlibrary/interfaces"
	"github.com/vmware/vmware-go-kcl-v2/clientlibrary/partition"
	"github.com/vmware/vmware-go-kcl-v2/logger"
	"go.uber.org/zap"

	"s3-loader/internal/stream"
)

// processor turns the library's callbacks into deliveries.
type processor struct{ *worker }

func (p processor) CreateProcessor() interfaces.IRecordProcessor { return p }

func (processor) Initialize(*interfaces.InitializationInput) {}

// ProcessRecords is called once for each reply that a guard has emptied, in the same order.
func (p processor) ProcessRecords(*interfaces.ProcessRecordsInput) {
	p.deliverReply(p.pop())
	if p.stopped != nil {
		p.stop(p.stopped)
	}
}

func (p processor) Shutdown(input *interfaces.ShutdownInput) {
	// If deliver has failed, records are left to load, so the shard must not count as ended.
	if input.ShutdownReason == interfaces.TERMINATE && p.stopped == nil {
		p.stopped = stream.ErrShardEnded
	}
}

var errConsumerExited = errors.New("the subscription ended before its first event")

// checkpointer stands where the library expects its lease table. It stores nothing.
type checkpointer struct {
	// The methods left nil serve lease stealing and the library's checkpoints, which are never used.
	libcheckpoint.Checkpointer
	worker *worker
}

func (*checkpointer) Init() error { return nil }

func (*checkpointer) FetchCheckpoint(*partition.ShardStatus) error {
	return libcheckpoint.ErrSequenceIDNotFound
}

// GetLease is reached once, as the shard is listed once.
func (*checkpointer) GetLease(shard *partition.ShardStatus, _ string) error {
	// Under fan-out the library renews by this time.
	shard.SetLeaseTimeout(time.Now().AddDate(100, 0, 0))
	return nil
}

// RemoveLeaseOwner is the only sign that the library gives whenever its consumer exits.
func (c *checkpointer) RemoveLeaseOwner(string) error {
	c.worker.stop(errConsumerExited)
	return nil
}

// libraryLogger keeps the library's lines at debug level. It calls every stop an error, and Read
// reports real failures with their cause.
type libraryLogger struct{ *zap.SugaredLogger }

func (l libraryLogger) Infof(format string, args ...any)  { l.Debugf(format, args...) }
func (l libraryLogger) Errorf(format string, args ...any) { l.Debugf(format, args...) }

func (l libraryLogger) WithFields(fields logger.Fields) logger.Logger {
	return libraryLogger{l.With("fields", fields)}
}
