package relay_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"example.com/halfway/internal/testbed"
	"example.com/halfway/internal/testbed/assert"
	listener "example.com/halfway/listener-agent"
	"example.com/halfway/registry"
)

// The feedparser library says whether a feed is well-formed Atom, and what is in it.
const parseFeed = `
import feedparser, json, sys
d = feedparser.parse(sys.stdin.buffer.read())
assert not d.bozo, d.bozo_exception
assert d.version == "atom10" and d.feed.author
for item in [d.feed] + d.entries:
    assert item.id and item.title and item.updated_parsed
link = lambda item, rel: next((l.href for l in item.links if l.rel == rel), "")
json.dump({"next": link(d.feed, "next"), "entries": [{"title": e.title, "url": link(e, "alternate")} for e in d.entries]}, sys.stdout)
`

// crawl follows every link from url, and returns the titles on the way to each name.
func crawl(t *testing.T, web *http.Client, url, token, above string) (paths []string) {
	for url != "" {
		answer := testbed.Fetch(t, web, "GET", url, "", "Authorization", token)
		if answer.Status != http.StatusOK || !strings.HasPrefix(answer.Header.Get("Content-Type"), "application/atom+xml") {
			t.Fatalf("%s: %d %s", url, answer.Status, answer.Body)
		}
		python := exec.Command("/usr/bin/python3", "-c", parseFeed)
		python.Stdin = strings.NewReader(answer.Body)
		parsed, err := python.CombinedOutput()
		var feed struct {
			Next    string
			Entries []struct{ Title, URL string }
		}
		if err != nil || json.Unmarshal(parsed, &feed) != nil {
			t.Fatalf("%s\n%s", parsed, answer.Body)
		}
		for _, entry := range feed.Entries {
			paths = append(append(paths, above+entry.Title), crawl(t, web, entry.URL, token, above+entry.Title+"/")...)
		}
		url = feed.Next
	}
	return paths
}

func TestFeedsAreALinkedTree(t *testing.T) {
	t.Parallel()
	node := testbed.StartNode(t)
	const awkward = `<b>&"é" x`
	shop := node.Operator.Serve("expose", "shop/"+awkward, "1", "--listed")
	node.Operator.Serve("expose", "shop/till", "1")
	node.Operator.Serve("expose", "Lab/db", "1")
	web := node.HTTP()
	for token, want := range map[string][]string{
		"":                       {"shop", "shop/" + awkward},
		node.Operator.Token("/"): {"Lab", "Lab/db", "shop", "shop/" + awkward, "shop/till"},
		node.Operator.Key("lab", "send", "lab").Token("/"): {"Lab", "Lab/db", "shop", "shop/" + awkward},
	} {
		if got := crawl(t, web, node.URL("/?limit=1"), token, ""); !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}

	hidden, absent := testbed.Fetch(t, web, "GET", node.URL("/lab/db"), ""), testbed.Fetch(t, web, "GET", node.URL("/lab/xx"), "")
	if hidden.Status != http.StatusNotFound || hidden.Body != strings.ReplaceAll(absent.Body, "xx", "db") {
		t.Errorf("a hidden name can be told from an absent one: %+v, %+v", hidden, absent)
	}
	if answer := testbed.Fetch(t, web, "GET", node.URL("/"), "", "ServiceBusAuthorization", node.Operator.Token("/")+"x"); answer.Status != http.StatusUnauthorized {
		t.Errorf("a wrong token: %d", answer.Status)
	}

	var page registry.Page
	assert.OK(t, json.Unmarshal([]byte(testbed.Fetch(t, web, "GET", node.URL("/SHOP"), "", "Accept", "text/html;q=0.5, application/json").Body), &page))
	if len(page.Entries) != 1 || page.Entries[0].Name != awkward || page.Entries[0].Counts != nil {
		t.Errorf("as JSON: %+v", page)
	}
	if html := testbed.Fetch(t, web, "GET", node.URL("/shop"), "", "Accept", "text/html,*/*;q=0.8").Body; !strings.Contains(html, "&lt;b&gt;&amp;") || strings.Contains(html, "<b>") {
		t.Errorf("as HTML: %s", html)
	}

	shop.Stop()
	if got := crawl(t, web, node.URL("/"), "", ""); got != nil {
		t.Errorf("after its listener has gone: %q", got)
	}
}

func TestListingIsPaged(t *testing.T) {
	t.Parallel()
	node := testbed.StartNode(t)
	for i := range registry.DefaultPageSize + 1 {
		l, err := listener.Listen(t.Context(), node.Credentials(node.Operator), fmt.Sprintf("site/%03d", i), listener.Listed())
		assert.OK(t, err)
		defer l.Close()
	}
	var page registry.Page
	assert.OK(t, json.Unmarshal([]byte(testbed.Fetch(t, node.HTTP(), "GET", node.URL("/site"), "", "Accept", "application/json").Body), &page))
	if len(page.Entries) != registry.DefaultPageSize || page.Next == "" {
		t.Errorf("%d entries, next %q", len(page.Entries), page.Next)
	}
	if lines := strings.Count(node.Operator.Run("ls", "site"), "stream, listeners: 1\n"); lines != registry.DefaultPageSize+1 {
		t.Errorf("ls shows %d", lines)
	}
	node.Operator.Try("ls", "nowhere").Expect(t, 1, "nothing at /nowhere")
}
