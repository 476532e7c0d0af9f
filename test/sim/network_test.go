package sim_test

import (
	"context"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"s3-loader/internal/retry"
	"s3-loader/test/fakeaws"
)

// maxStreak is how many calls in a row may fail for one caller and key, outside an outage. Without
// a limit, chance alone would now and then cut a worker off for a whole lease period.
const maxStreak = 2

// network carries every call between the processes and the cloud.
type network struct {
	settings
	cloud   *fakeaws.Cloud
	ledger  *ledger
	landing sync.WaitGroup // delayed writes

	mu      sync.Mutex // guards the fields below
	dice    dice
	links   map[string]*link
	faults  []activeFault
	streaks map[route]int
	struck  map[action]int
	// hook sees each call as it leaves, and may hold it up.
	hook func(*fakeaws.Call)
}

type route struct{ caller, service, key string }

type activeFault struct {
	event
	until time.Time
}

// fate is what happens to one call.
type fate struct {
	fault           action
	out, back, late time.Duration
	spoil           fakeaws.Break
}

func newNetwork(s settings, seed uint64, cloud *fakeaws.Cloud, l *ledger) *network {
	return &network{
		settings: s, cloud: cloud, ledger: l, dice: newDice(seed, 1),
		links: map[string]*link{}, streaks: map[route]int{}, struck: map[action]int{},
	}
}

func (n *network) connect(caller string) *link {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.links[caller] = &link{}
	return n.links[caller]
}

func (n *network) onCall(hook func(*fakeaws.Call)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.hook = hook
}

func (n *network) inject(e event) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.faults = append(n.faults, activeFault{e, time.Now().Add(e.lasts)})
}

// downSince reports whether a service has been out at any time since then.
func (n *network) downSince(then time.Time, s settings) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, f := range n.faults {
		if (f.do == outage || f.do == blackout || s.slowsCommits(f.event)) && f.until.After(then) {
			return true
		}
	}
	return false
}

func (n *network) everIsolated(caller string) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.ContainsFunc(n.faults, func(f activeFault) bool { return f.do == isolate && processID(f.process) == caller })
}

func (n *network) draw(call *fakeaws.Call) (f fate) {
	n.mu.Lock()
	defer n.mu.Unlock()
	f.out, f.back = n.dice.between(time.Millisecond, n.Latency), n.dice.between(time.Millisecond, n.Latency)
	r := route{call.Caller, call.Service, call.Key}
	for _, candidate := range n.faults {
		switch {
		case candidate.service != call.Service || !time.Now().Before(candidate.until):
		case candidate.do == isolate:
			if call.Caller == processID(candidate.process) {
				f.fault = isolate
			}
		case candidate.do == refuseListings:
			if call.Action == "DescribeStreamSummary" || call.Action == "ListShards" {
				f.fault = refuseListings
			}
		case candidate.do == outage || candidate.do == blackout:
			f.fault = candidate.do
		case f.fault == "" && n.streaks[r] < maxStreak && canStrike(candidate.do, call) && n.dice.chance(candidate.share):
			f.fault = candidate.do
		}
	}
	switch f.fault {
	case "":
		// The start's test sends many writes to its key at once, so one's success must not let another fail again and again.
		if !strings.Contains(call.Key, "/_check-") {
			delete(n.streaks, r)
		}
		return f
	case delayWrites:
		f.late = n.dice.between(0, oneOf(n.dice, time.Second, 3*n.Lease))
	case spoilReads:
		f.spoil = fakeaws.Break{After: n.dice.IntN(4), Kind: oneOf(n.dice, fakeaws.CleanEnd, fakeaws.CutConnection,
			fakeaws.HalfFrame, fakeaws.BadCRC, fakeaws.Exception, fakeaws.Silence, fakeaws.NoResponse)}
	}
	n.streaks[r]++
	n.struck[f.fault]++
	return f
}

func canStrike(do action, call *fakeaws.Call) bool {
	switch do {
	case delayWrites:
		return isWrite(call)
	case spoilReads:
		return call.Action == "GetRecords" || call.Action == "SubscribeToShard"
	}
	return true
}

func isWrite(call *fakeaws.Call) bool {
	return slices.Contains([]string{"PutItem", "UpdateItem", "DeleteItem", "PutObject"}, call.Action) ||
		call.Service == fakeaws.Glue && !strings.HasPrefix(call.Action, "Get")
}

func (n *network) intercept(ctx context.Context, call *fakeaws.Call) error {
	n.mu.Lock()
	link, hook := n.links[call.Caller], n.hook
	n.mu.Unlock()
	if err := link.pass(ctx); err != nil {
		return err
	}
	if call.Action == "GetShardIterator" || call.Action == "SubscribeToShard" {
		n.ledger.opened(call.Caller, call.Key)
	}

	// The start's test of the store would use up a doomed process's writes before it loads anything.
	if isWrite(call) && !strings.Contains(call.Key, "/_check") {
		link.countWrite()
	}
	if isIntent(call) || isUpload(call) {
		link.nearAmbush()
	}

	// The request has left, so from here on neither a kill nor the caller's giving up can stop it.
	if hook != nil {
		hook(call)
	}
	f := link.strand(call, n.draw(call))
	time.Sleep(f.out)
	told := n.land(call, f)
	if f.fault == blackout {
		<-ctx.Done()
	}
	if err := retry.Sleep(ctx, f.back); err != nil {
		return err
	}
	if err := link.pass(ctx); err != nil {
		return err
	}
	return told
}

// land is a call's arrival at its service. It returns what the caller is told.
func (n *network) land(call *fakeaws.Call, f fate) error {
	switch f.fault {
	case outage, blackout, isolate:
		return fakeaws.Fail(http.StatusServiceUnavailable, "ServiceUnavailable")
	case throttle:
		switch call.Service {
		case fakeaws.S3:
			if call.S3.Header.Get("If-None-Match") != "" {
				return fakeaws.Fail(http.StatusConflict, "ConditionalRequestConflict")
			}
			return fakeaws.Fail(http.StatusServiceUnavailable, "SlowDown")
		case fakeaws.Glue:
			return fakeaws.Fail(http.StatusBadRequest, "ThrottlingException")
		}
		return fakeaws.Fail(http.StatusBadRequest, "ProvisionedThroughputExceededException")
	case refuseListings:
		return fakeaws.Fail(http.StatusBadRequest, "LimitExceededException")
	case loseReplies:
		_ = n.apply(call)
		return fakeaws.ErrDropped
	case delayWrites:
		late := *call // the fake goes on using the original
		n.landing.Go(func() {
			time.Sleep(f.late)
			_ = n.apply(&late)
		})
		return fakeaws.ErrDropped
	case spoilReads:
		if call.Action == "GetRecords" {
			return fakeaws.Fail(http.StatusBadRequest, "ExpiredIteratorException")
		}
		call.Break = f.spoil
	}
	return n.apply(call)
}

// apply shows the ledger each commit to a table at the moment when it lands.
func (n *network) apply(call *fakeaws.Call) error {
	if n.denies(call) {
		return fakeaws.Fail(http.StatusForbidden, "AccessDenied")
	}
	err := call.Apply()
	if err == nil && call.Service == fakeaws.Glue && call.Action == "UpdateTable" {
		n.ledger.committed(call.Caller, strings.TrimPrefix(call.Resource, namespace+"."), func() string {
			return n.cloud.GlueParameters(call.Resource)["metadata_location"].(string)
		})
	}
	return err
}

// link is one process's connection to the network.
type link struct {
	mu        sync.Mutex // guards the fields below
	cut       bool
	heldUntil time.Time
	// writesLeft, if above 0, is how many more writes leave before the link is cut.
	writesLeft int
	// ambush springs once its writes have been counted down.
	ambush        event
	strandedUntil time.Time
}

func (l *link) sever() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.cut = true
}

func (l *link) severAfter(writes int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.writesLeft = writes
}

func (l *link) countWrite() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.writesLeft--
	l.cut = l.cut || l.writesLeft == 0
}

func (l *link) hold(lasts time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if until := time.Now().Add(lasts); until.After(l.heldUntil) {
		l.heldUntil = until
	}
}

func (l *link) state() (cut bool, heldUntil time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.cut, l.heldUntil
}

// pass returns nil once a request or a reply may go through, which after a kill is never.
func (l *link) pass(ctx context.Context) error {
	for ctx.Err() == nil {
		switch cut, heldUntil := l.state(); {
		case cut:
			<-ctx.Done()
		case time.Now().Before(heldUntil):
			_ = retry.Sleep(ctx, time.Until(heldUntil))
		default:
			return nil
		}
	}
	return ctx.Err()
}

// linkedClient puts a subscription's events, which no interceptor sees, through the link too.
type linkedClient struct {
	aws.HTTPClient
	link *link
}

func (c linkedClient) Do(request *http.Request) (*http.Response, error) {
	response, err := c.HTTPClient.Do(request)
	if err == nil && response.ContentLength < 0 {
		response.Body = linkedBody{response.Body, func() error { return c.link.pass(request.Context()) }}
	}
	return response, err
}

type linkedBody struct {
	io.ReadCloser
	pass func() error
}

func (b linkedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err := b.pass(); err != nil {
		return 0, err
	}
	return n, err
}
