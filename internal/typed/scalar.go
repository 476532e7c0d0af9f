package typed

import (
	"bytes"
	"math"
	"strconv"

	"s3-loader/internal/jsonscan"
)

// scalar appends the value to out. If the column cannot hold it exactly, its JSON goes to unmapped too.
func (w *Walker) scalar(t *Type, node jsonscan.Node) Problem {
	text := node.Text()
	isString := node.Kind() == '"'
	if t.Kind == JSON || t.Kind == String && !isString && t.overridden {
		w.out = jsonscan.AppendCompact(w.out, text)
		return Fits
	}
	// A Timestamp takes strings and numbers, and the TimeReader decides which fit.
	if wantsString := t.Kind == String || t.Kind == Date; isString != wantsString && !t.overridden && t.Kind != Timestamp {
		return Mismatch
	}
	exact := true
	if plain, ok := node.Plain(); ok {
		text = plain
	} else if isString {
		text, exact = w.unescape(node)
	}
	problem := Fits
	switch t.Kind {
	case String:
		w.out = append(w.out, text...)
	case Double:
		exact, problem = w.double(t, text)
	case Decimal:
		problem = w.decimal(t, text)
	case Timestamp:
		var micros int64
		micros, problem = TimeReader{Zone: w.Zone, Unit: t.epoch}.Read(text)
		w.out = AppendInt(w.out, micros)
		w.keepSpelling(t, text)
	default:
		var n int64
		n, problem = parseAsInteger(t.Kind, text)
		w.out = AppendInt(w.out, n)
	}
	if !exact {
		w.unmapped = append(w.unmapped, node.Text()...)
	}
	return problem
}

// keepSpelling appends the original text after a value whose type is a guess, in case its column gets another type.
func (w *Walker) keepSpelling(t *Type, text []byte) {
	if t.isGuess {
		w.out = append(w.out, text...)
	}
}

// parseAsInteger reads an Int, a Long, a Date or a Bool as Value.Int gives it.
func parseAsInteger(kind Kind, text []byte) (int64, Problem) {
	switch {
	case kind == Int || kind == Long:
		return parseWhole(kind, text)
	case kind == Date:
		if days, ok := parseDate(text); ok {
			return days, Fits
		}
	case kind != Bool:
	case string(text) == "true":
		return 1, Fits
	case string(text) == "false":
		return 0, Fits
	}
	return 0, Mismatch
}

func parseWhole(kind Kind, text []byte) (int64, Problem) {
	if whole, decimals, short := parseShort(text); short && decimals == 0 && (kind == Long || whole == int64(int32(whole))) {
		return whole, Fits
	}
	n, ok := parseNumber(text)
	if !ok || n.loose || n.decimals() > 0 {
		return 0, Mismatch
	}
	whole, needs := n.integer()
	if needs != Int && needs != kind {
		return 0, OutOfRange
	}
	return whole, Fits
}

func (w *Walker) decimal(t *Type, text []byte) Problem {
	n, ok := parseNumber(text)
	if !ok || n.loose {
		return Mismatch
	}
	high, low, ok := n.unscaled(t.Precision, t.Scale)
	if !ok {
		return OutOfRange
	}
	w.out = AppendInt(AppendInt(w.out, int64(low)), int64(high))
	return Fits
}

func (w *Walker) double(t *Type, text []byte) (exact bool, problem Problem) {
	if f, short := parseShortDouble(text); short {
		w.out = AppendFloat(w.out, f)
		return true, Fits
	}
	n, ok := parseNumber(text)
	if !ok || n.loose {
		return false, Mismatch
	}
	f := n.nearestDouble(text)
	if math.IsInf(f, 0) {
		return false, OutOfRange
	}
	w.out = AppendFloat(w.out, f)
	w.keepSpelling(t, text)
	if f == 0 {
		return n.count == 0, Fits
	}
	if n.wholeDigits() > doubleDigits && !bytes.ContainsAny(text, ".eE") {
		var room [32]byte
		exact = bytes.Equal(strconv.AppendFloat(room[:0], f, 'f', 0, 64), text)
		if t.inferred && (!exact || math.Abs(f) > maxExactWhole) {
			return false, OutOfRange // it may be an id, which would match another once rounded
		}
		return exact, Fits
	}
	if t.inferred && n.count > doubleDigits {
		return n.survivesAs(f), Fits
	}
	return !t.exact || n.count <= doubleDigits, Fits
}
