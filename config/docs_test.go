package config_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"s3-loader/config"
	"s3-loader/config/migrate"
	"s3-loader/config/yaml"
)

func glob(t *testing.T, pattern string) []string {
	t.Helper()
	files, err := filepath.Glob(pattern)
	if err != nil || len(files) == 0 {
		t.Fatalf("%s matches nothing: %v", pattern, err)
	}
	return files
}

var referenceRow = regexp.MustCompile("(?m)^\\| `([\\w.]+)` \\| (.+?) \\| (.+) \\|$")

func TestTheReferenceListsEveryKeyWithItsDefaultAndChoices(t *testing.T) {
	unset := config.Defaults()
	defaults, base := flatten(t, &unset), load(t, minimal)
	choices := choicesOf("", reflect.TypeFor[config.Config]())
	var listed []string
	for _, row := range referenceRow.FindAllStringSubmatch(read(t, "../docs/configuration.md"), -1) {
		key, stated, meaning := row[1], row[2], row[3]
		listed = append(listed, key)
		wantAll(t, meaning, choices[key]...)
		if value, isValue := strings.CutPrefix(stated, "`"); isValue {
			if got := load(t, minimal+key+` = "`+strings.TrimSuffix(value, "`")+`"`); !reflect.DeepEqual(got, base) {
				t.Errorf("%s: the default is %v, not %s", key, defaults[key], stated)
			}
		} else if !slices.Contains([]string{"", "0", "<nil>", "map[]", "[]"}, fmt.Sprint(defaults[key])) {
			t.Errorf("%s: the default is %v, not %s", key, defaults[key], stated)
		}
		// With a second destination for each kind of row, none is required by itself.
		_, _, err := parse(minimal + `output { good.table = a.b, bad.path = "s3://bad" }, iceberg.catalog.type = glue, ` + key + " = null")
		if (err != nil) != strings.HasPrefix(stated, "required") {
			t.Errorf("%s is listed as %s, and leaving it out gives %v", key, stated, err)
		}
	}
	if slices.Sort(listed); !slices.Equal(listed, slices.Sorted(maps.Keys(defaults))) {
		t.Errorf("the reference lists\n%v\nand the code has\n%v", listed, slices.Sorted(maps.Keys(defaults)))
	}
}

// choicesOf returns each enum's values as Markdown code.
func choicesOf(prefix string, section reflect.Type) map[string][]string {
	choices := map[string][]string{}
	for field := range section.Fields() {
		key := prefix + field.Tag.Get("koanf")
		if !config.IsSetting(key) {
			maps.Copy(choices, choicesOf(key+".", field.Type))
		}
		for choice := range strings.FieldsSeq(field.Tag.Get("oneof")) {
			choices[key] = append(choices[key], "`"+choice+"`")
		}
	}
	return choices
}

func loadFile(t *testing.T, path string) *config.Config {
	t.Helper()
	cfg, warnings, err := config.Load(path, []string{"HOSTNAME=worker-1"})
	if err != nil || len(warnings) > 0 {
		t.Fatalf("%s gave warnings %q and error %v", path, warnings, err)
	}
	return cfg
}

func TestExamplesLoadAndAgreeAcrossFormats(t *testing.T) {
	for _, file := range glob(t, "../examples/config/*") {
		twin := strings.TrimSuffix(file, filepath.Ext(file)) + ".hocon"
		if got, want := loadFile(t, file), loadFile(t, twin); !reflect.DeepEqual(got, want) {
			t.Errorf("%s gives %+v\nand %s %+v", file, got, twin, want)
		}
	}
}

// keysForOwnEvents are of little use with Snowplow's records, so the reference examples for those leave them out.
var keysForOwnEvents = []string{
	"output.good.schema", "output.good.columnTypes", "output.good.maxTables", "output.good.onlyTables",
	"records.envelope", "records.timeField", "records.timeUnit", "records.drop", "records.hash", "records.hashKey",
	"output.mirror.table", "output.mirror.interval", "output.mirror.mode", "output.mirror.retention", "output.mirror.maxTables", "output.mirror.tables",
}

func TestReferenceExamplesShowEveryKeyAndItsDefault(t *testing.T) {
	for _, file := range glob(t, "../examples/config/*.reference.*") {
		full, short := loadFile(t, file), loadFile(t, strings.Replace(file, ".reference.", ".minimal.", 1))
		if full.Output.Good.PartitionFormat = short.Output.Good.PartitionFormat; !reflect.DeepEqual(full, short) {
			t.Errorf("%s gives %+v\nand the minimal file %+v", file, full, short)
		}
		text := commentedOut.ReplaceAllString(read(t, file), "$1$2")
		cfg, _, err := config.Parse(file, []byte(text), []string{"S3_LOADER_INPUT__INITIAL_POSITION__TYPE=AT_TIMESTAMP"})
		if err != nil {
			t.Fatal(err)
		}
		for key, value := range flatten(t, cfg) {
			isForIglu := strings.HasPrefix(key, "iglu.") || key == "records.timeZone"
			isForJSON := slices.Contains(keysForOwnEvents, key)
			if isForJSON || isForIglu && cfg.Purpose != config.EnrichedEvents {
				continue // it is for another purpose
			}
			name := key[strings.LastIndex(key, ".")+1:]
			if !regexp.MustCompile(`(?m)^ *`+name+`( =|:) `).MatchString(text) || slices.Contains([]string{"", "<nil>", "map[]", "[]"}, fmt.Sprint(value)) {
				t.Errorf("%s lacks %s", file, key)
			}
		}
	}
}

// A fence marked hocon or yaml holds a config or part of one, and hocon 2.x one to convert.
// Another word after yaml, as in yaml kubernetes, marks a file that is not a config.
var (
	fence        = regexp.MustCompile("(?ms)^[ \t]*```(hocon 2\\.x|hocon|yaml)[ \t]*\r?\n(.*?)^[ \t]*```")
	requiredName = regexp.MustCompile(`\$\{([A-Z][A-Z0-9_]*)\}`)
)

func TestEveryConfigInTheDocsLoads(t *testing.T) {
	pages, _ := filepath.Glob("../*.md")
	blocks := 0
	for _, page := range append(pages, glob(t, "../docs/*.md")...) {
		for i, block := range fence.FindAllStringSubmatch(read(t, page), -1) {
			blocks++
			t.Run(fmt.Sprintf("%s/%d", filepath.Base(page), i+1), func(t *testing.T) {
				// A fragment may be for any purpose.
				const typedJSON = "JSON, output.good { table = a.b, schema = a.json }, iceberg.catalog.type = glue"
				const mirrored = "JSON, records.envelope = dms, output { good.table = a.b, mirror.table = a.c }, iceberg.catalog.type = glue"
				loads := func(purpose string) bool { return loadBlock(t, block[1], block[2], purpose) == nil }
				err := loadBlock(t, block[1], block[2], "ENRICHED_EVENTS")
				if err != nil && !slices.ContainsFunc([]string{"SELF_DESCRIBING", typedJSON, mirrored}, loads) {
					t.Errorf("%s\n%v", block[0], err)
				}
			})
		}
	}
	if blocks == 0 {
		t.Error("found no config in the docs")
	}
}

// loadBlock lays a block over the least that a config needs. A warning counts as an error.
func loadBlock(t *testing.T, language, block, purpose string) error {
	var environ []string
	for _, name := range requiredName.FindAllStringSubmatch(block, -1) {
		environ = append(environ, name[1]+"=example-of-a-variable")
	}
	if language == "yaml" {
		document, err := yaml.Parse("block.yaml", []byte(block))
		if err != nil {
			return err
		}
		asJSON, err := json.Marshal(document.Values)
		if err != nil {
			return err
		}
		block = string(asJSON)
	}
	section := "good"
	if language == "hocon 2.x" {
		section = "s3"
	}
	path := write(t, "base.hocon", fmt.Sprintf(`purpose = %s, input.streamName = base-in, output.bad.streamName = base-bad
		output.%s.path = "s3://base", include required(file(%q))`, purpose, section, write(t, "block.hocon", block)))
	if language == "hocon 2.x" {
		converted, _, err := migrate.File(path, environ)
		if err != nil {
			return err
		}
		if err := os.WriteFile(path, []byte(converted), 0o600); err != nil {
			return err
		}
	}
	_, warnings, err := config.Load(path, environ)
	if err == nil && len(warnings) > 0 {
		return fmt.Errorf("warnings: %q", warnings)
	}
	return err
}
