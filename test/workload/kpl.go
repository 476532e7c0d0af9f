package workload

import (
	"crypto/md5"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// Aggregate packs records into one, as the Kinesis Producer Library does.
func Aggregate(records ...[]byte) []byte {
	body := protowire.AppendString(protowire.AppendTag(nil, 1, protowire.BytesType), "key")
	for _, data := range records {
		record := protowire.AppendVarint(protowire.AppendTag(nil, 1, protowire.VarintType), 0)
		record = protowire.AppendBytes(protowire.AppendTag(record, 3, protowire.BytesType), data)
		body = protowire.AppendBytes(protowire.AppendTag(body, 3, protowire.BytesType), record)
	}
	digest := md5.Sum(body)
	return slices.Concat([]byte("\xf3\x89\x9a\xc2"), body, digest[:])
}
