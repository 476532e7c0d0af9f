//go:build e2e

package e2e_test

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// nobody runs PostgreSQL when the tests run as root, which it refuses.
const nobody = 65534

// postgres is one test's server, on loopback. Its one user and one database are both named postgres.
type postgres struct {
	t    *testing.T
	port string
}

func startPostgres(t *testing.T) *postgres {
	// Only its owner may enter the folder that holds t.TempDir.
	home := must(os.MkdirTemp("", "s3-loader-postgres"))
	t.Cleanup(func() { _ = os.RemoveAll(home) })
	installed, account := tool("postgresql/conda"), &syscall.SysProcAttr{}
	if os.Geteuid() == 0 {
		// The checkout may be closed to other users, and a copy of the server would still look for its files there.
		installed = filepath.Join(home, "conda")
		install := exec.Command("micromamba", "create", "--offline", "--yes", "--prefix", installed, "--file", tool("postgresql/packages.txt"))
		install.Env = append(environment(t.TempDir()), "CONDA_PKGS_DIRS="+tool("postgresql/packages"))
		run(t, install)
		check(os.Chown(home, nobody, nobody))
		account.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	command := func(program string, args ...string) *exec.Cmd {
		cmd := exec.Command(filepath.Join(installed, "bin", program), args...)
		cmd.Dir, cmd.Env, cmd.SysProcAttr = home, append(environment(home), "TZ=GMT", "PGDATA="+filepath.Join(home, "data")), account
		return cmd
	}
	run(t, command("initdb", "--username=postgres", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync"))

	db := &postgres{t, freePort()}
	server := launch(t, "PostgreSQL", command("postgres", "--listen_addresses=127.0.0.1", "--port="+db.port,
		"--unix_socket_directories=", "--wal_level=logical", "--fsync=off"))
	t.Cleanup(func() {
		// Unlike kill -9, this ends the server's children too, and frees its shared memory.
		server.signal(syscall.SIGQUIT)
		server.wait()
	})
	eventually(t, patience, func() string {
		output, err := db.psql("SELECT").CombinedOutput()
		return unless(err == nil, "PostgreSQL does not answer: %v: %s", err, output)
	})
	return db
}

func freePort() string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	return fmt.Sprint(listener.Addr().(*net.TCPAddr).Port)
}

// run returns the standard output of a command that must succeed.
func run(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var complaints bytes.Buffer
	cmd.Stderr = &complaints
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v; has test/e2e/install.sh been run?\n%s", cmd.Path, err, &complaints)
	}
	return string(output)
}

func (db *postgres) psql(statements string) *exec.Cmd {
	cmd := exec.Command(tool("postgresql/conda/bin/psql"), "--host=127.0.0.1", "--port="+db.port, "--username=postgres",
		"--no-psqlrc", "--quiet", "--tuples-only", "--no-align", "--set=ON_ERROR_STOP=1")
	cmd.Env, cmd.Stdin = append(environment(scratch), "PGCLIENTENCODING=UTF8"), strings.NewReader(statements)
	return cmd
}

// execute returns a line for each row that the statements select.
func (db *postgres) execute(statements string) []string {
	db.t.Helper()
	return splitLines(run(db.t, db.psql(statements)))
}

// selectAll gives a table's rows as the readers of Iceberg tables spell them, and so without nulls.
func (db *postgres) selectAll(table string) (rows []row) {
	db.t.Helper()
	lines := db.execute(fmt.Sprintf(`
		SELECT json_object_agg(attname, atttypid::regtype) FROM pg_attribute WHERE attrelid = '%[1]s'::regclass;
		SELECT row_to_json(found) FROM (SELECT * FROM %[1]s) found;`, table))
	types := parseRow(lines[0])
	for _, line := range lines[1:] {
		var values map[string]json.RawMessage
		check(json.Unmarshal([]byte(line), &values))
		r := row{}
		for column, value := range values {
			if string(value) != "null" {
				r[strings.ToLower(column)] = asReadersSpell(types[column].(string), value)
			}
		}
		rows = append(rows, r)
	}
	return rows
}

// asReadersSpell converts PostgreSQL's JSON for a value of the given type.
func asReadersSpell(kind string, value json.RawMessage) any {
	var plain any
	check(json.Unmarshal(value, &plain))
	if plain == nil {
		return nil
	}
	if elementKind, isArray := strings.CutSuffix(kind, "[]"); isArray {
		var elements []json.RawMessage
		check(json.Unmarshal(value, &elements))
		list := []any{}
		for _, element := range elements {
			list = append(list, asReadersSpell(elementKind, element))
		}
		return list
	}
	const withoutZone = "2006-01-02T15:04:05"
	text, _ := plain.(string)
	switch kind {
	case "numeric", "jsonb":
		return string(value)
	case "bigint":
		if digits := string(value); number(digits).BitLen() > 53 {
			return digits
		}
	case "bytea":
		return base64.StdEncoding.EncodeToString(must(hex.DecodeString(strings.TrimPrefix(text, `\x`))))
	case "timestamp without time zone":
		return must(time.Parse(withoutZone, text)).Format(withoutZone + ".000000")
	case "timestamp with time zone":
		return must(time.Parse(time.RFC3339, text)).UTC().Format(withoutZone + ".000000-07:00")
	}
	return plain
}
