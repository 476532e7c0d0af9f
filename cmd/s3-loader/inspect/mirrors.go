package inspect

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"s3-loader/sink/iceberg/mirror"
)

// mirrorsTimeout allows for a look at each of many mirrors.
const mirrorsTimeout = 2 * time.Minute

// checkMirrors fails for a mirror that is stuck, as one that cannot be read is.
func (d Deployment) checkMirrors(ctx context.Context, list *Checklist) {
	settings := d.Config.Output.Mirror
	subject := fmt.Sprintf("mirrors %q (output.mirror.table)", settings.Table)
	ctx, cancel := context.WithTimeout(ctx, mirrorsTimeout)
	defer cancel()
	mirrors, err := d.Mirrors.Describe(ctx)
	if err != nil {
		list.Note(subject, err)
		return
	}
	list.Note(fmt.Sprintf("%s, in the mode %s: the change log has %d source tables", subject, settings.Mode, len(mirrors)), nil)
	for _, m := range mirrors {
		one := fmt.Sprintf("mirror of %q", m.Source)
		if m.Table != "" {
			one += fmt.Sprintf(" in %q", m.Table)
		}
		if why, isStuck := strings.CutPrefix(m.State, "stuck: "); isStuck {
			list.Fail(one + " is stuck: " + why)
		} else {
			list.Note(fmt.Sprintf("%s: %s, %s behind", one, m.State, m.Lag.Round(time.Second)), nil)
		}
	}
	list.Skip("writing to "+subject, "a catalog has no dry run; the loader needs to create the mirrors, write their files and commit")
}

// writeMirrors puts the state last, since a stuck mirror's is long.
func writeMirrors(table io.Writer, mirrors []mirror.Status) {
	if len(mirrors) > 0 {
		fmt.Fprintln(table, "\nSOURCE\tMIRROR\tLAG\tINSERTS\tUPDATES\tDELETES\tBAD ROWS\tLAST MERGE\tSTATE")
	}
	for _, m := range mirrors {
		fmt.Fprintf(table, "%s\t%s\t%s\t%d\t%d\t%d\t%d\t%s\t%s\n", m.Source, cmp.Or(m.Table, "-"), m.Lag.Round(time.Second),
			m.Inserts, m.Updates, m.Deletes, m.BadRows, timeOrDash(m.LastMerge), strings.ReplaceAll(m.State, "\n", " "))
	}
}
