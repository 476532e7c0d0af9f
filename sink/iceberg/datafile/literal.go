package datafile

import (
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	ice "github.com/apache/iceberg-go"

	"s3-loader/internal/typed"
)

// Literal gives a scalar that is not null as the library's transforms take it. A binary literal shares the value's bytes.
func Literal(kind ice.Type, value typed.Value) ice.Literal {
	switch kind := kind.(type) {
	case ice.StringType:
		return ice.StringLiteral(value)
	case ice.BinaryType:
		return ice.BinaryLiteral(value)
	case ice.BooleanType:
		return ice.BoolLiteral(value.Int() == 1)
	case ice.Int32Type:
		return ice.Int32Literal(value.Int())
	case ice.Int64Type:
		return ice.Int64Literal(value.Int())
	case ice.Float64Type:
		return ice.Float64Literal(value.Float())
	case ice.DateType:
		return ice.DateLiteral(value.Int())
	case ice.DecimalType:
		return ice.DecimalLiteral{Val: decimal128.New(value[8:].Int(), uint64(value.Int())), Scale: kind.Scale()}
	}
	return ice.TimestampLiteral(value.Int())
}
