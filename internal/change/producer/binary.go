package producer

import (
	"encoding/base64"
	"encoding/hex"

	"s3-loader/internal/jsonscan"
)

// decodeBase64 appends the bytes that a JSON string has in base64.
func decodeBase64(to []byte, value jsonscan.Node) (_ []byte, ok bool) {
	decoded, err := base64.StdEncoding.AppendDecode(to, value.Unquoted())
	return decoded, err == nil && value.Kind() == '"'
}

// appendBinary appends a JSON string of hexadecimal digits. The value has been put in base64 so many times.
func appendBinary(to []byte, value jsonscan.Node, times int) (_ []byte, ok bool) {
	var room [64]byte
	data, ok := decodeBase64(room[:0], value)
	for ; ok && times > 1; times-- {
		var err error
		data, err = base64.StdEncoding.AppendDecode(nil, data)
		ok = err == nil
	}
	return append(hex.AppendEncode(append(to, '"'), data), '"'), ok
}
