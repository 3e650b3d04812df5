package registry

import (
	"encoding/xml"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
)

// AtomType is the media type of a feed.
const AtomType = "application/atom+xml"

type atomFeed struct {
	XMLName xml.Name `xml:"http://www.w3.org/2005/Atom feed"`
	atomItem
	Subtitle string      `xml:"subtitle"`
	Author   string      `xml:"author>name"`
	Entries  []atomEntry `xml:"entry"`
}

type atomEntry struct {
	atomItem
	Summary string `xml:"summary"`
}

type atomItem struct {
	ID       string     `xml:"id"`
	Title    string     `xml:"title"`
	Updated  string     `xml:"updated"`
	Links    []atomLink `xml:"link"`
	Category struct {
		Term string `xml:"term,attr"`
	} `xml:"category"`
}

type atomLink struct {
	Rel  string `xml:"rel,attr"`
	Href string `xml:"href,attr"`
}

func newAtomItem(namespace string, entry Entry, title string, links ...atomLink) atomItem {
	item := atomItem{
		ID:      uuid.NewSHA1(uuid.NameSpaceURL, []byte("halfway:"+Key(namespace, entry.Path))).URN(),
		Title:   title,
		Updated: entry.Updated.Format(time.RFC3339),
		Links:   slices.DeleteFunc(links, func(link atomLink) bool { return link.Href == "" }),
	}
	item.Category.Term = string(entry.Kind)
	return item
}

// WriteAtom writes the page as an Atom feed, paged as in RFC 5005.
func (p Page) WriteAtom(w io.Writer) error {
	feed := atomFeed{Subtitle: p.Summary(), Author: "Halfway"}
	feed.atomItem = newAtomItem(p.Namespace, p.Entry, "/"+p.Path.String(),
		atomLink{"self", p.Self}, atomLink{"first", p.URL}, atomLink{"up", p.Up}, atomLink{"next", p.Next})
	for _, entry := range p.Entries {
		item := newAtomItem(p.Namespace, entry, entry.Name, atomLink{"alternate", entry.URL})
		feed.Entries = append(feed.Entries, atomEntry{item, entry.Summary()})
	}
	if _, err := io.WriteString(w, xml.Header); err != nil {
		return err
	}
	encoder := xml.NewEncoder(w)
	encoder.Indent("", "  ")
	return encoder.Encode(feed)
}

// Summary is the entry's kind and counts, in words.
func (e Entry) Summary() string {
	parts := []string{string(e.Kind)}
	for _, name := range slices.Sorted(maps.Keys(e.Counts)) {
		parts = append(parts, fmt.Sprintf("%s: %d", name, e.Counts[name]))
	}
	return strings.Join(parts, ", ")
}
