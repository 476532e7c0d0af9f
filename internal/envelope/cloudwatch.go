package envelope

import (
	"cmp"
	"encoding/json"
	"fmt"
	"unicode/utf8"

	"s3-loader/internal/badrow"
	"s3-loader/internal/format"
	"s3-loader/internal/jsonscan"
)

// sharedMembers are those of a message that each of its log events gets.
var sharedMembers = [...]string{"logGroup", "logStream", "owner"}

// cloudWatch opens a message of a CloudWatch Logs subscription.
type cloudWatch struct {
	inside step
	// asText gives each event's message alone, in place of a JSON record.
	asText bool
	tree   jsonscan.Tree
	// These are room for what inside is given, for FileRecord.Event and for Record.Details.
	event, idAndTime, details []byte
}

func newCloudWatch(purpose format.Purpose, inside step) *cloudWatch {
	if purpose == format.Text {
		return &cloudWatch{inside: newSplit(Options{Purpose: purpose}, inside), asText: true}
	}
	return &cloudWatch{inside: inside}
}

// logMessage is a message, taken apart.
type logMessage struct {
	kind   string
	events jsonscan.Node
	shared [len(sharedMembers)]struct{ name, value jsonscan.Node }
}

func (w *cloudWatch) open(u *Unwrapper, c content) (bool, error) {
	defer w.release()
	root, err := w.tree.Parse(c.data, format.MaxJSONDepth)
	if err != nil {
		return false, nil
	}
	message := readLogMessage(root)
	switch {
	case message.kind == "CONTROL_MESSAGE":
		// CloudWatch sends these to see whether the stream can be reached.
		u.result.Messages++
		u.result.Skipped++
		return true, nil
	case message.kind != "DATA_MESSAGE" || !holdsLogEvents(message.events):
		return false, nil
	}
	u.result.Messages++
	u.record.Borrowed = false
	defer func() { u.event, u.record.Details = nil, nil }()
	for _, event := range message.events.Elements() {
		if w.asText {
			w.idAndTime = append(append(w.idAndTime[:0], event.Member("id").Text()...), event.Member("timestamp").Text()...)
			u.event = w.idAndTime
			if u.options.Details {
				w.details = message.appendDetails(w.details[:0], event)
				u.record.Details = w.details
			}
			w.event, _ = jsonscan.AppendUnquoted(w.event[:0], event.Member("message").Text())
		} else {
			w.event = message.appendRecord(w.event[:0], event)
		}
		_, err := w.inside.open(u, content{data: w.event})
		if err = cmp.Or(err, u.checkSize()); err != nil {
			return true, err
		}
	}
	return true, nil
}

func (w *cloudWatch) release() {
	w.tree.Release()
	if cap(w.event)+cap(w.idAndTime)+cap(w.details) > maxKeptBytes {
		w.event, w.idAndTime, w.details = nil, nil, nil
	}
}

func readLogMessage(root jsonscan.Node) logMessage {
	message := logMessage{kind: string(root.Member("messageType").Unquoted()), events: root.Member("logEvents")}
	for name, value := range root.Members() {
		for i, shared := range sharedMembers {
			if string(name.Unquoted()) == shared {
				message.shared[i].name, message.shared[i].value = name, value
			}
		}
	}
	return message
}

// holdsLogEvents refuses an event that has a messageType. A replay of its record would unwrap that a second time.
func holdsLogEvents(events jsonscan.Node) bool {
	for _, event := range events.Elements() {
		if event.Member("message").Kind() != '"' || event.Member("messageType").Kind() != 0 {
			return false
		}
	}
	return events.Kind() == '['
}

// appendRecord keeps all of the event's own members, such as the extractedFields of a filter pattern.
func (m *logMessage) appendRecord(to []byte, event jsonscan.Node) []byte {
	to = jsonscan.AppendCompact(to, event.Text())
	return append(m.appendShared(to[:len(to)-len("}")]), '}')
}

// appendDetails is appendRecord without the event's message.
func (m *logMessage) appendDetails(to []byte, event jsonscan.Node) []byte {
	start := len(to)
	for name, value := range event.Members() {
		if string(name.Unquoted()) != "message" {
			to = jsonscan.AppendMember(to, name, value)
		}
	}
	return jsonscan.CloseObject(m.appendShared(to), start)
}

func (m *logMessage) appendShared(to []byte) []byte {
	for _, member := range m.shared {
		if member.name.Kind() != 0 {
			to = jsonscan.AppendMember(to, member.name, member.value)
		}
	}
	return to
}

// PayloadWithDetails is the Payload, unless that is a line with Details. It is then a message with that line alone,
// so that a replay finds the fields which choose its folder and its table.
func (r *Record) PayloadWithDetails() []byte {
	if len(r.Details) == 0 || !utf8.Valid(r.Data) {
		return r.Payload
	}
	line, _ := json.Marshal(string(r.Data)) // a string always marshals
	members := r.Details[len("{") : len(r.Details)-len("}")]
	return fmt.Appendf(nil, `{"messageType":"DATA_MESSAGE","logEvents":[{"message":%s,%s}]}`, line, members)
}

// notFromCloudWatch makes a bad row of whatever cloudWatch does not open.
type notFromCloudWatch struct{}

func (notFromCloudWatch) open(u *Unwrapper, c content) (bool, error) {
	return true, u.rejectRecord(c.data, badrow.Failure{
		Cause: badrow.CauseInvalidEnvelope,
		Message: "Can't read a message of CloudWatch Logs: expected a JSON object with messageType and logEvents. " +
			"For other records, set records.envelope to none",
	})
}
