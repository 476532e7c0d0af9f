package inspect

import (
	"context"
	"fmt"
	"strings"
	"time"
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
	list.Note(fmt.Sprintf("%s, with mode = %s: the change log has %d source tables", subject, settings.Mode, len(mirrors)), nil)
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
