package main

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"slices"
)

const (
	hashKey       = "0123456789abcdef0123456789abcdef"
	scrubSettings = `records { drop = ["user.email"], hash = ["user.session"], hashKey = "` + hashKey + `" }`
)

// scrubbed is what scrubSettings must make of an order.
func scrubbed(line []byte) []byte {
	start, rest, _ := bytes.Cut(line, []byte(`"email":"`))
	_, rest, _ = bytes.Cut(rest, []byte(`",`))
	const session = `"session":"`
	middle, rest, _ := bytes.Cut(rest, []byte(session))
	hash := hmac.New(sha256.New, []byte(hashKey))
	hash.Write(rest[:uuidBytes])
	return slices.Concat(start, middle, hex.AppendEncode([]byte(session), hash.Sum(nil)), rest[uuidBytes:])
}
