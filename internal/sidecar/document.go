package sidecar

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2/unstable"

	"example.com/halfway/internal/fault"
)

// maxProblems keeps the wrong file from filling a screen.
const maxProblems = 20

// Document is a sidecar's file, before anything has given meaning to its keys.
type Document struct {
	Path    string
	Top     Table
	Entries []Table

	problems []problem
}

// Table is an entry, or the settings above the first.
type Table struct {
	Kind     string
	Line     int
	Settings []Setting
}

// Setting is a key with its value as it would be typed after a flag.
type Setting struct {
	Key    string
	Values []string // one, unless List
	List   bool
	Line   int
}

type problem struct {
	line int
	text string
}

// Parse reads TOML. What is wrong with it is in Err.
func Parse(path, text string) *Document {
	r := reader{document: &Document{Path: path}, text: text, line: 1}
	r.parser.Reset([]byte(text))
	table := &r.document.Top
	for r.parser.NextExpression() {
		node := r.parser.Expression()
		switch key, line := r.key(node); {
		case node.Kind != unstable.KeyValue:
			if table = r.entry(key, line); node.Kind == unstable.Table && isKind(key) {
				r.document.Refuse(line, "write [[%s]], with double brackets, above each entry", key)
			}
		case table == &r.document.Top && isKind(key):
			r.inlineEntries(key, line, node.Value())
		default:
			r.setting(table, key, line, node.Value())
		}
	}
	if failure, ok := errors.AsType[*unstable.ParserError](r.parser.Error()); ok {
		// What was read so far lacks the rest, and would only add misleading problems.
		r.document.Top, r.document.Entries = Table{}, nil
		offset, cause := min(max(cap(r.parser.Data())-cap(failure.Highlight), 0), len(text)), failure.Message
		// The parser would name only the first byte of a curly quote or a no-break space.
		if char, size := utf8.DecodeRuneInString(text[offset:]); size > 1 {
			cause = fmt.Sprintf("unexpected %q, where a plain space or a straight quote may be meant", char)
		}
		r.document.Refuse(r.lineAt(offset), `this is not TOML: %s; write key = "text", or 'text' if it has a backslash`, cause)
	}
	return r.document
}

func isKind(key string) bool { return key == "expose" || key == "connect" }

// Refuse notes something wrong at a line, or with 0 in the file as a whole.
func (d *Document) Refuse(line int, format string, args ...any) {
	if found := (problem{line, fmt.Sprintf(format, args...)}); len(d.problems) <= maxProblems && !slices.Contains(d.problems, found) {
		d.problems = append(d.problems, found)
	}
}

// Err lists what has been refused, a line each, or is nil.
func (d *Document) Err() error {
	if len(d.problems) == 0 {
		return nil
	}
	slices.SortStableFunc(d.problems, func(a, b problem) int { return a.line - b.line })
	lines := make([]string, len(d.problems))
	for i, p := range d.problems {
		if lines[i] = fmt.Sprintf("%s, line %d: %s", d.Path, p.line, p.text); p.line == 0 {
			lines[i] = d.Path + ": " + p.text
		}
	}
	if len(lines) > maxProblems {
		lines[maxProblems] = "and more"
	}
	return fault.New(fault.Invalid, "%s", strings.Join(lines, "\n"))
}

type reader struct {
	document *Document
	parser   unstable.Parser
	text     string
	// The line at offset. The parser's own count starts at the top each time.
	offset, line int
}

func (r *reader) lineAt(offset int) int {
	if offset < r.offset {
		r.offset, r.line = 0, 1
	}
	r.line += strings.Count(r.text[r.offset:offset], "\n")
	r.offset = offset
	return r.line
}

// key is spelt as a flag is, whatever its case and whether words are joined by - or _.
func (r *reader) key(node *unstable.Node) (key string, line int) {
	var parts []string
	for part := node.Key(); part.Next(); {
		parts, line = append(parts, string(part.Node().Data)), r.lineAt(int(part.Node().Raw.Offset))
	}
	return strings.ReplaceAll(strings.ToLower(strings.Join(parts, ".")), "_", "-"), line
}

func (r *reader) entry(kind string, line int) *Table {
	d := r.document
	switch {
	case !isKind(kind):
		d.Refuse(line, "unknown section %.60q; the sections are [[expose]] and [[connect]]", kind)
	case len(d.Entries) == MaxEntries:
		d.Refuse(0, "it has more than %d entries; split them among several agents", MaxEntries)
	default:
		d.Entries = append(d.Entries, Table{Kind: kind, Line: line})
		return &d.Entries[len(d.Entries)-1]
	}
	return &Table{}
}

// inlineEntries reads expose = [{…}, {…}], which is how some programs write the sections.
func (r *reader) inlineEntries(kind string, line int, list *unstable.Node) {
	const remedy = "write each entry beneath a line [[%s]]"
	if list.Kind != unstable.Array {
		r.document.Refuse(line, remedy, kind)
		return
	}
	for item := list.Children(); item.Next(); {
		if item.Node().Kind != unstable.InlineTable {
			r.document.Refuse(line, remedy, kind)
			return
		}
		table := r.entry(kind, line)
		for pair := item.Node().Children(); pair.Next(); {
			key, line := r.key(pair.Node())
			table.Line = line
			r.setting(table, key, line, pair.Node().Value())
		}
	}
}

func (r *reader) setting(table *Table, key string, line int, value *unstable.Node) {
	const maxSettings = 100 // more than there are keys
	if len(table.Settings) == maxSettings {
		return
	}
	if earlier, found := table.Find(key); found {
		r.document.Refuse(line, "%.60q is already set on line %d; remove one, or start a new entry", key, earlier.Line)
		return
	}
	s, items := Setting{Key: key, Line: line, List: value.Kind == unstable.Array}, []*unstable.Node{value}
	if s.List {
		items = nil
		for item := value.Children(); item.Next(); {
			items = append(items, item.Node())
		}
	}
	for _, item := range items {
		text := strings.TrimSpace(string(item.Data))
		switch item.Kind {
		case unstable.Array, unstable.InlineTable:
			r.document.Refuse(line, "%.60q takes text, a number, true or false, or a list of these", key)
			return
		case unstable.Integer:
			text = strings.ReplaceAll(strings.TrimPrefix(text, "+"), "_", "")
		}
		s.Values = append(s.Values, text)
	}
	table.Settings = append(table.Settings, s)
}

// Find returns the setting of a key.
func (t Table) Find(key string) (Setting, bool) {
	if i := slices.IndexFunc(t.Settings, func(s Setting) bool { return s.Key == key }); i >= 0 {
		return t.Settings[i], true
	}
	return Setting{}, false
}
