package console_test

import (
	"cmp"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"example.com/halfway/internal/testbed"
)

// TestEveryPageFits shows each page light, dark and narrow, and saves the pictures
// in the folder that HALFWAY_TEST_PICTURES names, if any.
func TestEveryPageFits(t *testing.T) {
	t.Parallel()
	node, target := testbed.StartNode(t), startTarget(t).Listener.Addr().String()
	for _, line := range []string{
		"queue create shop/orders", "queue create shop/invoices", "topic create shop/events", "hub create fleet/readings --partitions 2",
		"buffer create fleet/commands", "subscription create shop/events billing --filter total>100", "send fleet/readings 21.5",
		"key create leeds --rights listen,send --path sites/leeds --expires 30d", "namespace create acme",
	} {
		node.Operator.Run(strings.Fields(line)...)
	}
	node.Operator.Serve("expose", "sites/leeds/db", target)
	node.Operator.Serve("expose", "sites/porto/db", target).Stop()
	tunnel := node.Operator.Serve("connect", "sites/leeds/db", "--no-direct")
	send := func(order int) {
		call(node, node.Operator, http.MethodPost, "/shop/orders/messages", fmt.Sprintf(`{"order": %d, "items": ["kettle"]}`, order), "Region", `"eu"`)
		testbed.Fetch(t, node.HTTP(), http.MethodGet, "http://"+tunnel.Address, "")
	}
	for order := range 3 {
		send(1040 + order)
	}
	deadLetter(node, "shop/orders")

	b, folder := signedIn(t, node.Operator), os.Getenv("HALFWAY_TEST_PICTURES")
	shoot := func(name string) {
		for _, look := range []struct {
			name, theme string
			width       int64
		}{{"narrow", "light", 390}, {"dark", "dark", 1280}, {"light", "light", 1280}} {
			b.do(chromedp.EmulateViewport(look.width, 760))
			b.eval(`document.documentElement.dataset.theme = %s`, look.theme)
			if b.eval(`[document.documentElement, ...document.querySelectorAll("dialog")].some((e) => e.scrollWidth > e.clientWidth)`) != "false" {
				t.Errorf("%s is too wide when %s", name, look.name)
			}
			if folder != "" {
				if err := os.WriteFile(filepath.Join(folder, name+"-"+look.name+".png"), run(b, chromedp.CaptureScreenshot()), 0o600); err != nil {
					t.Fatal(err)
				}
			}
		}
	}
	// The charts are worth a picture once they have filled.
	for order := 0; folder != "" && b.eval(`document.querySelector(".line")?.getAttribute("d").split("L").length >= 14`) != "true"; order++ {
		if send(order); order%3 != 0 || order/150%2 == 1 {
			call(node, node.Operator, http.MethodDelete, "/shop/orders/messages/head", "")
		}
	}
	b.see("td", "shop/orders")
	shoot("Overview")
	for _, page := range []struct{ press, shows, name string }{
		{"Names", "invoices", ""}, {"Listeners", "porto", ""}, {"Keys", "leeds", ""},
		{"Create key", "Domains", ""}, {"Cancel", "", "-"}, {"Edit leeds", "Domains", ""}, {"Cancel", "", "-"}, {"Show leeds", "Copy invite", ""}, {"Done", "", "-"}, {"Namespaces", "acme", ""},
		{"Try a filter", "Try it", "-"}, {"Try it", "Matches", ""}, {"Messaging", "fleet/commands", ""},
		{"Create", "Kind", "-"}, {"Settings", "Lock", "Create"}, {"Cancel", "", "-"},
		{"shop/orders", "kettle", "-"}, {"Receive", "Received here", "Queue"}, {"Send message", "System properties", ""}, {"Cancel", "", "-"},
		{"Dead letters", "CardDeclined", ""}, {"Settings", "Max deliveries", ""},
		{"Messaging", "fleet/commands", "-"}, {"shop/events", "Add subscription", "Topic"},
		{"shop/events/subscriptions/billing", "Waiting", "-"}, {"Rules", "total>100", ""},
		{"Messaging", "fleet/commands", "-"}, {"fleet/readings", "21.5", "Hub"}, {"Activity", "Consumer groups", ""}, {"Sign out", "Sign in", ""},
	} {
		b.press(page.press)
		if b.see("body", page.shows); page.name != "-" {
			b.await(`[...document.querySelectorAll(".alert")].every((e) => !e.textContent)`)
			shoot(strings.ReplaceAll(cmp.Or(page.name, page.press), " ", "-"))
		}
	}
}
