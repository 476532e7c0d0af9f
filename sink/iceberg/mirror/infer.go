package mirror

import (
	"context"
	"slices"
	"strings"

	"s3-loader/internal/change"
	"s3-loader/internal/jsonscan"
	"s3-loader/internal/typed"
)

// surveyedPerColumn is how many new members a survey counts, for each column that the mirror may have.
const surveyedPerColumn = 4

// infer chooses a type for each member of the pending rows that has no column. It follows the rules of any inferred table,
// but for the key, whose values must stay exact.
func (d *draft) infer(ctx context.Context) (inferred declarations, err error) {
	var known []typed.Field
	for source := range d.at {
		known = append(known, typed.Field{Members: []string{source}, Type: &typed.Type{Kind: typed.String}})
	}
	inference := typed.Inference{MaxColumns: d.opts.MaxColumns}
	survey := inference.NewSurvey(typed.NewStruct(known), surveyedPerColumn*d.opts.MaxColumns)
	// seen has the new members, as JSON text until the survey says better. It has nothing to say of {} or [].
	var seen declarations
	hasFraction := map[string]bool{}
	var tree jsonscan.Tree
	err = d.history.each(ctx, d.pending(rowPart), func(e *event) error {
		if !e.op().HasRow() || d.next.truncates(e) {
			return nil
		}
		row, _ := tree.Parse(e.parts[rowPart], jsonscan.StandardDepth) // what is not JSON has no key, and is rejected later
		hasNew := false
		for quoted, value := range row.Members() {
			name := quoted.Unquoted()
			if _, exists := d.at[string(name)]; exists || value.Kind() == 'n' {
				continue
			}
			hasNew = true
			if _, isSeen := seen.types[string(name)]; !isSeen {
				seen.widen(string(name), change.Type{Kind: change.JSON}, d.opts.MaxColumns)
			}
			if d.isInKey(name) && strings.ContainsAny(string(value.Text()), ".eE") {
				hasFraction[string(name)] = true
			}
		}
		if hasNew {
			survey.Add(row)
		}
		return nil
	})
	additions := survey.Additions()
	if additions == nil {
		return seen, err
	}
	for _, field := range additions.Fields {
		name, t := field.Members[0], typeOf(field.Type)
		switch isKey := d.isInKey([]byte(name)); {
		case isKey && t.Kind == change.Double && !hasFraction[name]:
			t.Kind = change.Long
		case isKey && t.Kind == change.Instant:
			t.Kind = change.String
		}
		if _, isSeen := seen.types[name]; isSeen {
			seen.types[name] = t
		}
	}
	return seen, err
}

func (d *draft) isInKey(member []byte) bool {
	return slices.ContainsFunc(d.next.Key, func(name string) bool { return strings.EqualFold(name, string(member)) })
}
