package envelope

import (
	"bytes"
	"cmp"
	"crypto/md5"

	"google.golang.org/protobuf/encoding/protowire"
)

const kplMagic = "\xf3\x89\x9a\xc2"

// Both AggregatedRecord.records and Record.data are kplField. Both the table of partition keys and a record's index in it are keyField.
// Keys are never checked, so a wrong one cannot cost a record.
const (
	kplField = 3
	keyField = 1
)

// aggregate opens a record of the Kinesis Producer Library.
type aggregate struct{ inside step }

func (a aggregate) open(u *Unwrapper, c content) (opened bool, err error) {
	body, count := openAggregate(c.data)
	if count == 0 {
		return false, nil
	}
	u.result.LastSub = count - 1
	var keys [][]byte
	if u.options.Service == Debezium {
		keys = partitionKeys(body, count)
	}
	var sub int64
	eachUserRecord(body, func(record, data []byte) bool {
		if sub >= u.firstSub {
			u.partitionKey = keyOf(record, keys)
			u.record = Record{Sub: sub, Borrowed: true}
			_, err = a.inside.open(u, content{data: data})
			err = cmp.Or(err, u.checkSize())
		}
		sub++
		return err == nil
	})
	return true, err
}

// LastSub is the index of the last user record in a Kinesis record. It is 0 unless that is an aggregate.
func LastSub(data []byte) int64 {
	_, count := openAggregate(data)
	return max(count-1, 0)
}

// openAggregate returns the protobuf of a KPL aggregate and counts its user records.
// The count is 0 for anything else, a broken aggregate included.
func openAggregate(data []byte) (body []byte, count int64) {
	if len(data) < len(kplMagic)+md5.Size || string(data[:len(kplMagic)]) != kplMagic {
		return nil, 0
	}
	body, digest := data[len(kplMagic):len(data)-md5.Size], data[len(data)-md5.Size:]
	if sum := md5.Sum(body); !bytes.Equal(sum[:], digest) {
		return nil, 0
	}
	if !eachUserRecord(body, func(_, _ []byte) bool { count++; return true }) {
		return nil, 0
	}
	return body, count
}

// eachUserRecord reports whether it reached the end of a well-formed aggregate.
func eachUserRecord(body []byte, yield func(record, data []byte) bool) bool {
	return eachField(body, func(record []byte) bool {
		var data []byte
		sound := eachField(record, func(value []byte) bool { data = value; return true })
		return sound && data != nil && yield(record, data)
	})
}

// partitionKeys reads an aggregate's table of keys, which needs no more entries than there are user records.
func partitionKeys(body []byte, count int64) (keys [][]byte) {
	walkFields(body, func(number protowire.Number, kind protowire.Type, encoded []byte) bool {
		if number == keyField && kind == protowire.BytesType {
			key, _ := protowire.ConsumeBytes(encoded)
			keys = append(keys, key)
		}
		return int64(len(keys)) < count
	})
	return keys
}

// keyOf gives a user record's partition key, or nil.
func keyOf(record []byte, keys [][]byte) (key []byte) {
	if len(keys) == 0 {
		return nil
	}
	walkFields(record, func(number protowire.Number, kind protowire.Type, encoded []byte) bool {
		if number != keyField || kind != protowire.VarintType {
			return true
		}
		if index, _ := protowire.ConsumeVarint(encoded); index < uint64(len(keys)) {
			key = keys[index]
		}
		return false
	})
	return key
}

// eachField yields every kplField of a message, and reports whether it reached the end.
func eachField(message []byte, yield func([]byte) bool) bool {
	return walkFields(message, func(number protowire.Number, kind protowire.Type, encoded []byte) bool {
		if number != kplField {
			return true
		}
		value, _ := protowire.ConsumeBytes(encoded)
		return kind == protowire.BytesType && yield(value)
	})
}

// walkFields yields the fields of a message, and reports whether it reached the end.
func walkFields(message []byte, yield func(number protowire.Number, kind protowire.Type, encoded []byte) bool) bool {
	for len(message) > 0 {
		number, kind, n := protowire.ConsumeTag(message)
		// The KPL writes no groups, and skipping one would recurse.
		if n < 0 || kind == protowire.StartGroupType {
			return false
		}
		message = message[n:]
		if n = protowire.ConsumeFieldValue(number, kind, message); n < 0 || !yield(number, kind, message[:n]) {
			return false
		}
		message = message[n:]
	}
	return true
}
