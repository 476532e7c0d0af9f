package files

import (
	"regexp"
	"slices"
	"strings"

	"s3-loader/internal/layout"
)

// objectName ends the name of each object of this loader, and of Snowplow's.
var objectName = regexp.MustCompile(`\d{4}-\d\d-\d\d-\d{6}-[0-9a-f-]+\.(gz|zst)$`)

// toolFolders hold no records that are to be loaded. They are the loader's, Hadoop's, Spark's and Delta's.
var toolFolders = []string{"_oversized", "_replayed", "_temporary", "_spark_metadata", "_delta_log"}

func isObjectName(name string) bool {
	return objectName.MatchString(name) && !strings.HasPrefix(name, "._") // macOS keeps a file's attributes under such a name
}

// hidden names are those that Athena, Hive and Spark pass over too. The default partition holds records all the same.
func hidden(name string) bool {
	return (strings.HasPrefix(name, "_") || strings.HasPrefix(name, ".")) && !strings.HasPrefix(name, layout.DefaultPartition)
}

// hide marks a file as skipped if one of its names below the path is hidden. below has those, and ends in its own.
// A vendor or a value may begin in any way, so an archive's objects are not skipped. above is the part of its name before them.
func hide(file *File, above string, below []string, separator string) {
	first, last := slices.IndexFunc(below, hidden), len(below)-1
	isTools := slices.ContainsFunc(below[:last], func(name string) bool { return slices.Contains(toolFolders, name) })
	if first < 0 || isObjectName(below[last]) && !isTools {
		return
	}
	file.skipped = true
	if first < last && strings.HasPrefix(below[first], "_") && !isTools && !hidden(below[last]) && file.Size > 0 {
		file.hiddenFolder = above + strings.Join(below[:first+1], separator)
	}
}
