package sidecar

import (
	"cmp"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/spf13/pflag"
)

// Apply gives each of a table's settings to the flag of its name, so that a command's
// flags are an entry's keys. A relative file is looked for beside the document. It
// reports whether all were accepted.
func (d *Document) Apply(table Table, flags *pflag.FlagSet) (ok bool) {
	ok = true
	refuse := func(line int, format string, args ...any) {
		d.Refuse(line, format, args...)
		ok = false
	}
	for _, s := range table.Settings {
		flag := flags.Lookup(s.Key)
		if flag == nil {
			refuse(s.Line, "unknown key %.60q %s", s.Key, whereAndRemedy(table.Kind, s.Key, flags))
			continue
		}
		switch repeatable := strings.Contains(flag.Usage, "repeatable"); {
		case s.List && !repeatable:
			refuse(s.Line, "%s takes one value, not a list", s.Key)
			continue
		case repeatable && strings.Join(s.Values, "") == "":
			// These list who is admitted, and without them everyone is.
			refuse(s.Line, "%s is empty; give it a value, or remove the line", s.Key)
			continue
		}
		for _, value := range s.Values {
			if NamesFile(flag) {
				value = d.Beside(value)
			}
			if err := flag.Value.Set(value); err != nil {
				refuse(s.Line, "%s cannot be %.80q; %s", s.Key, value, remedy(flag, err))
			}
		}
	}
	return ok
}

// NamesFile reports whether a flag's value is the path of a file.
func NamesFile(flag *pflag.Flag) bool {
	placeholder, _ := pflag.UnquoteUsage(flag)
	return placeholder == "file"
}

// Beside returns the place of a file that the document names.
func (d *Document) Beside(path string) string {
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(d.Path), path)
}

func remedy(flag *pflag.Flag, err error) string {
	switch flag.Value.Type() {
	case "bool":
		return "write true or false"
	case "uint16":
		return "write a whole number up to " + strconv.Itoa(1<<16-1)
	}
	return err.Error()
}

func whereAndRemedy(kind, key string, flags *pflag.FlagSet) string {
	where := "in [[" + kind + "]]"
	if kind == "" {
		where = "above the first [[expose]] or [[connect]]"
	}
	if nearest := NearestFlag(flags, key); nearest != "" {
		return where + "; did you mean " + strconv.Quote(nearest) + "?"
	}
	var known []string
	flags.VisitAll(func(flag *pflag.Flag) { known = append(known, flag.Name) })
	return where + "; the keys there are " + strings.Join(known, ", ")
}

// NearestFlag returns the flag that an unknown name was probably meant for, or "": one
// that is a slip away, or else one that begins as the name does, as with Azure's longer names.
func NearestFlag(flags *pflag.FlagSet, name string) (nearest string) {
	const near, stem = 2, 8
	least, alike := min(near, len(name)/2)+1, ""
	flags.VisitAll(func(flag *pflag.Flag) {
		if strings.HasPrefix(name, flag.Name+"-") || len(flag.Name) >= stem && strings.HasPrefix(name, flag.Name[:stem]) {
			alike = cmp.Or(alike, flag.Name)
		}
		if len(name) > len(flag.Name)+near {
			return
		}
		if edits := distance(name, flag.Name); edits < least {
			nearest, least = flag.Name, edits
		}
	})
	return cmp.Or(nearest, alike)
}

// distance is Levenshtein's.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}

var flagMention = regexp.MustCompile(`(^|\s)--([a-z][a-z-]*)`)

// Blame refuses a table for an error that was written for a command line. It goes to
// the line of the first flag that the error mentions, or else to that of key.
func (d *Document) Blame(table Table, key string, err error) {
	line := table.Line
	keys := []string{}
	for _, mention := range flagMention.FindAllStringSubmatch(err.Error(), -1) {
		keys = append(keys, mention[2])
	}
	for _, key := range append(keys, key) {
		if s, found := table.Find(key); found {
			line = s.Line
			break
		}
	}
	d.Refuse(line, "%s", withoutDashes(err))
}

// withoutDashes turns the flags that an error mentions into keys.
func withoutDashes(err error) string { return flagMention.ReplaceAllString(err.Error(), "$1$2") }
