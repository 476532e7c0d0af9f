package producer

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"

	"s3-loader/internal/change"
	"s3-loader/internal/jsonscan"
)

var errConnector = errors.New("its connector is not PostgreSQL, MySQL, MariaDB, SQL Server or Oracle, so the order of its changes is not known")

// connector is what differs between Debezium's connectors.
type connector struct {
	// position adds the event's place in the database's log to a version, and reports whether it has one.
	position func(v *version, source jsonscan.Node) bool
	// positionFields names what position needs.
	positionFields string
	// identify gives what the version needs beside it to tell an event from every other, and reports whether anything does.
	identify func(e *debeziumEvent) (extra uint64, ok bool)
	// hasSchemas says that tables lie in schemas, and not directly in a database.
	hasSchemas bool
	// padsOldRows says that an old row may have made-up values outside its key: null, a zero, or the column's default.
	padsOldRows bool
}

var (
	mySQL = &connector{position: binlogPosition, positionFields: "file, pos and row", identify: byPositionAlone}

	connectors = map[string]*connector{
		"mysql": mySQL, "mariadb": mySQL,
		"postgresql": {position: walPosition, positionFields: "lsn", identify: byTotalOrder, hasSchemas: true, padsOldRows: true},
		"sqlserver": {
			position: sqlServerPosition, positionFields: "commit_lsn, change_lsn and event_serial_no", identify: byPositionAlone, hasSchemas: true,
		},
		"oracle": {position: oraclePosition, positionFields: "scn", identify: byOracleTransaction, hasSchemas: true},
	}
)

func (c *connector) names(source jsonscan.Node) (database, schema, table []byte) {
	db, table := source.Member("db").Unquoted(), source.Member("table").Unquoted()
	if c.hasSchemas {
		return db, source.Member("schema").Unquoted(), table
	}
	return source.Member("name").Unquoted(), db, table
}

// setPosition sets the Version and the ID.
func (d *Debezium) setPosition(e *debeziumEvent) error {
	c := &d.change
	if c.Op == change.Load {
		d.setLoadVersion()
		return nil
	}
	v := d.beginVersion()
	if !e.connector.position(v, e.source) {
		return fmt.Errorf("its source lacks %s, by which changes are ordered. Remove any transform that changes the source", e.connector.positionFields)
	}
	c.Version = string(*v)

	// A transform can turn a snapshot's rows into inserts, which all have one position.
	snapshot := e.source.Member("snapshot")
	isStreamed := isAbsent(snapshot) || string(scalarText(snapshot)) == "false"
	if extra, ok := e.connector.identify(e); ok && isStreamed {
		// A change of key is a delete and an insert at one position.
		id := append(*v, '-', c.Op[0])
		c.ID = string(strconv.AppendUint(id, extra, 16))
	}
	return nil
}

// addCount adds a whole number, or 0 and false for any other value.
func (v *version) addCount(value jsonscan.Node) bool {
	n, ok := countOf(value)
	v.addNumber(n)
	return ok
}

func walPosition(v *version, source jsonscan.Node) bool { return v.addCount(source.Member("lsn")) }

func binlogPosition(v *version, source jsonscan.Node) bool {
	file, ok := binlogNumber(source.Member("file").Unquoted())
	v.addNumber(file)
	return ok && v.addCount(source.Member("pos")) && v.addCount(source.Member("row"))
}

// sqlServerPosition needs event_serial_no, since an update can be logged as a delete and an insert of one key at one LSN.
// So the two halves of a change of key have different versions.
func sqlServerPosition(v *version, source jsonscan.Node) bool {
	return v.addLSN(source.Member("commit_lsn")) && v.addLSN(source.Member("change_lsn")) && v.addCount(source.Member("event_serial_no"))
}

// addLSN adds one of SQL Server's, such as 00000027:00000758:0005.
func (v *version) addLSN(lsn jsonscan.Node) bool {
	const digits = 20
	start := len(*v)
	for part := range bytes.SplitSeq(lsn.Unquoted(), []byte(":")) {
		if !isHexadecimal(part) {
			return false
		}
		for _, digit := range part {
			*v = append(*v, lowerCase(digit))
		}
	}
	return len(*v)-start == digits
}

// oraclePosition breaks the ties of one SCN by the place in the transaction, which newer releases send, and then by that in the redo log.
func oraclePosition(v *version, source jsonscan.Node) bool {
	scn, ok := countOf(source.Member("scn"))
	// A row's next change comes after this one's commit, so the order holds even if only some events give commit_scn.
	committed, _ := countOf(source.Member("commit_scn"))
	v.addNumber(max(committed, scn))
	v.addNumber(scn)
	v.addCount(source.Member("txSeq"))
	v.addNumbersIn(source.Member("rs_id").Unquoted())
	v.addCount(source.Member("ssn"))
	return ok
}

func byPositionAlone(*debeziumEvent) (uint64, bool) { return 0, true }

// byTotalOrder needs provide.transaction.metadata. The rows of one COPY share an LSN.
func byTotalOrder(e *debeziumEvent) (uint64, bool) {
	return countOf(e.payload.Member("transaction").Member("total_order"))
}

// byOracleTransaction gives the transaction's id, which is eight bytes. The version has the event's place in it.
func byOracleTransaction(e *debeziumEvent) (uint64, bool) {
	_, hasPlace := countOf(e.source.Member("txSeq"))
	id, err := strconv.ParseUint(string(e.source.Member("txId").Unquoted()), 16, 64)
	return id, hasPlace && err == nil
}
