package docs_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"example.com/halfway/internal/testbed"
	"example.com/halfway/internal/testbed/assert"
)

// page is a Markdown file, split into its prose and its fenced blocks.
type page struct {
	name     string // from the module's root
	prose    string
	headings []string
	blocks   []block
}

type block struct{ heading, language, text string }

func readPage(t *testing.T, name string) page {
	t.Helper()
	p := page{name: name}
	text := assert.Must(os.ReadFile(filepath.Join(testbed.Root(t), name)))(t)
	heading := ""
	for i, part := range strings.Split(string(text), "\n```") {
		if i%2 == 1 {
			language, code, _ := strings.Cut(part, "\n")
			p.blocks = append(p.blocks, block{heading, language, code})
			continue
		}
		p.prose += part
		for _, found := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(part, -1) {
			heading = found[1]
			p.headings = append(p.headings, heading)
		}
	}
	return p
}

func allPages(t *testing.T) (pages []page) {
	t.Helper()
	for _, pattern := range []string{"*.md", "docs/*.md"} {
		for _, name := range assert.Must(fs.Glob(os.DirFS(testbed.Root(t)), pattern))(t) {
			pages = append(pages, readPage(t, name))
		}
	}
	return pages
}

// block returns one of those in a language that lie under a heading, counting from 0.
func (p page) block(t *testing.T, heading, language string, index int) block {
	t.Helper()
	found := slices.DeleteFunc(slices.Clone(p.blocks), func(b block) bool { return b.heading != heading || b.language != language })
	if index >= len(found) {
		t.Fatalf("%s has only %d %s blocks under %q", p.name, len(found), language, heading)
	}
	return found[index]
}

// lines joins continued lines, and leaves out blank ones and comments.
func (b block) lines() (lines []string) {
	for line := range strings.Lines(strings.ReplaceAll(b.text, "\\\n", "")) {
		if line = strings.TrimSpace(line); line != "" && !strings.HasPrefix(line, "#") {
			lines = append(lines, line)
		}
	}
	return lines
}
