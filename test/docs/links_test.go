package docs_test

import (
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"example.com/halfway/internal/testbed"
)

// anchor is what GitHub makes of a heading.
func anchor(heading string) string {
	return strings.ReplaceAll(regexp.MustCompile(`[^\pL\pN _-]`).ReplaceAllString(strings.ToLower(heading), ""), " ", "-")
}

func TestLinksResolveAndTheReadmeListsEveryPage(t *testing.T) {
	t.Parallel()
	pages, listed := allPages(t), map[string]bool{"README.md": true}
	for _, p := range pages {
		for _, link := range regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`).FindAllStringSubmatch(p.prose, -1) {
			target := p.name
			if link[1] != "" {
				target = path.Join(path.Dir(p.name), link[1])
			}
			listed[target] = listed[target] || p.name == "README.md"
			if _, err := os.Stat(filepath.Join(testbed.Root(t), target)); err != nil {
				t.Errorf("%s links to %s, which is not there", p.name, target)
			} else if link[2] != "" && !slices.ContainsFunc(readPage(t, target).headings, func(h string) bool { return anchor(h) == link[2] }) {
				t.Errorf("%s links to #%s, which is no heading of %s", p.name, link[2], target)
			}
		}
	}
	for _, p := range pages {
		if !listed[p.name] && path.Dir(p.name) == "docs" {
			t.Errorf("the README does not link to %s", p.name)
		}
	}
}
