package main

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

var (
	scripts     = flag.Uint64("scripts", 12, "draw so many scripts of an operator's steps")
	firstScript = flag.Uint64("first", 1, "draw the first script from this seed")
	onlyScript  = flag.String("script", "", "play only this script")
)

func drawScript(seed uint64) script {
	r := rand.New(rand.NewPCG(seed, 1))
	oneOf := func(words string) string {
		all := strings.Fields(words)
		return all[r.IntN(len(all))]
	}
	table, rejecters := oneOf("plain rule"), "schema schema registry"
	steps := "mend mend mend archive archive archive! folder badPath badTable badTable! rollBack drop"
	if table == "rule" {
		rejecters += " onlyTables"
		steps += " dropLast newRule"
	}
	first := oneOf("stream stream! streamToObjects file fileToObjects fileToTable")
	if strings.HasPrefix(first, "file") {
		steps += " file fileToTable fileToTable!"
	} else {
		steps += " stream newApp rewind rewind!"
	}
	// A limit that is raised after a crash can give a record both a line and a bad row, which nothing relates.
	if first == "stream" || first == "streamToObjects" {
		rejecters += " limit"
	}
	s := script{table, oneOf(rejecters), oneOf("some some all b"), first}
	for range 2 + r.IntN(5) {
		s = append(s, oneOf(steps))
	}
	return s
}

func TestAnOperatorsStepsNeitherLoseNorDouble(t *testing.T) {
	if *onlyScript != "" {
		script(strings.Fields(*onlyScript)).play(t)
		return
	}
	for seed := *firstScript; seed < *firstScript+*scripts; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			s := drawScript(seed)
			defer func() {
				if t.Failed() {
					t.Logf("replay with: go test ./cmd/s3-loader -run OperatorsSteps -script '%s'", strings.Join(s, " "))
				}
			}()
			s.play(t)
		})
	}
}

func TestARejectedRecordIsKnownAcrossItsSources(t *testing.T) {
	for name, c := range map[string]struct {
		script string
		mayAsk bool
	}{
		"a rewind gives a table no row":                     {"plain schema all streamToObjects rewind", false},
		"a rewind gives one of a rule's tables no row":      {"rule schema b streamToObjects rewind", false},
		"the archive is loaded under two rules":             {"rule schema some streamToObjects archive newRule mend mend archive badTable", false},
		"a file is loaded under two rules":                  {"rule schema some fileToTable newRule mend mend fileToTable badTable", false},
		"a file and its objects are both rejected":          {"plain schema all file archive", false},
		"only one folder of a file's objects is loaded":     {"plain schema all file folder mend mend badTable", false},
		"a new table has a file's replayed records":         {"plain schema some file drop mend mend badPath archive", false},
		"a new table has a file, and its objects' bad rows": {"plain schema some fileToObjects archive drop mend mend fileToTable badPath", false},
		"a new table has the bad rows of both":              {"plain schema all file archive drop mend mend badTable", false},
		"a rule's new tables have the bad rows of both":     {"rule schema b file drop archive", true},
		"an absent table has rejected stream and archive":   {"rule schema b stream dropLast archive mend mend badTable", false},
		"another app gets another answer from a registry":   {"plain registry all stream mend newApp", true},
		"another rule has replayed records":                 {"rule schema some stream drop mend mend badTable newRule archive", true},
		"another rule has a file's objects":                 {"rule schema some fileToObjects archive newRule fileToTable", true},
		"another rule has a folder":                         {"rule schema all stream mend folder newRule badTable", true},
		"another rule has the stream":                       {"rule schema b stream newRule archive mend badTable", true},
		"a rewind has a lower limit than the archive":       {"plain limit some streamToObjects rewind drop mend mend archive badTable", true},
		"a rollback takes the first commit of a new app":    {"plain schema b streamToObjects stream newApp mend rollBack rewind", true},
		"a rule's new table has one folder of a file":       {"rule schema some file mend drop folder", true},
		"another rule has rejected the whole archive":       {"rule schema all streamToObjects archive mend newRule archive", false},
		"another rule has rejected one table's lines":       {"rule schema b streamToObjects archive mend newRule archive", false},
		"another rule has rewound a new table":              {"rule schema some streamToObjects rewind dropLast rewind newRule", true},
		"a rule's replay is rolled back":                    {"rule schema all stream archive mend mend badTable rollBack", false},
		"a rule's reservation is rolled back":               {"rule onlyTables some stream mend badTable archive rollBack", true},
		"two rules have rejected a file and its objects":    {"rule schema all fileToObjects archive newRule file", true},
		"the stream repeats what a replay has archived":     {"plain limit some stream mend badTable drop newApp", true},
		"the stream passes over what a load has reserved":   {"plain schema all stream mend archive! stream", false},
		"another rule has taken the record from the stream": {"rule schema all stream mend mend newApp newRule badPath", false},
		"another rule has judged it with other settings":    {"rule limit all stream! mend newApp newRule badPath", true},
		"another app has a lower limit than the archive":    {"plain limit all streamToObjects newApp", true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if script(strings.Fields(c.script)).play(t) && !c.mayAsk {
				t.Error("only --overlap=load brought every record")
			}
		})
	}
}

func TestATableThatARuleTakesOverGetsWhatItHadRejected(t *testing.T) {
	inFleet(t, func(f *fleet) {
		f.send(`"type":"a","a":1`)
		f.send(`"type":"a"`)
		f.run(twoFolders, 0)
		f.load(twoFolders+"output.good.table = lake.a\n"+f.requiring(`"a"`), archive, "1 rejected", "exit 0")
		settings := twoFolders + typeTables + f.requiring("") + "output.retired = [lake.a]"
		f.load(settings, archive, "exit 0")
		f.load(settings, badObjects, "0 replayed", "exit 0")
		f.wantNumbered("lake.a")
	})
}
