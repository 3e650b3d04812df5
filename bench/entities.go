package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/chromedp/chromedp"

	"example.com/halfway/internal/frontend/rest/schema"
	"example.com/halfway/internal/testbed"
	"example.com/halfway/test/tools/browser"
	"example.com/halfway/test/tools/procstat"
)

// Entities measures what the number of entities costs those who run a node.
func (Suites) Entities(b *Bench) {
	const few, many = "1,000 queues", "10,000 queues"
	tab := browser.Start(b)
	contender := func(name string, count int) Contender {
		return Contender{name, func() (Sample, error) { return measureEntities(b, tab, count) }}
	}
	took := func(key, name string) Figure { return Figure{Key: key, Name: name, Unit: "ms", LowerIsBetter: true} }
	b.Report(Table{
		Title: "Many entities", Subject: many, Peers: []string{few}, NoRatios: true,
		Method: "Empty queues in one branch of a new node. A request's time is the mean of 5 over HTTPS. The console is timed in Chromium, " +
			"until its rows are on the page. That and readiness are polled every 20 ms.",
		Figures: []Figure{
			took("apply", "`halfway apply`, creating all"), took("ready", "From start to ready"),
			{Key: "memory", Name: "Resident memory after the start", Unit: "MB", LowerIsBetter: true},
			took("registry", "Registry, a page of 100"), took("feed", "Atom admin API, the last page of 100"),
			took("one", "JSON admin API, one queue"), took("all", "JSON admin API, all queues"),
			took("metrics", "`/metrics`"), took("ls", "`halfway ls`"), took("create", "`halfway queue create`"),
			took("overview", "Console, signing in to the overview"), took("list", "Console, the list of entities"), took("search", "Console, searching that list"),
		},
	}, b.Measure(contender(many, 10_000), contender(few, 1000)))
}

func measureEntities(b *Bench, tab browser.Browser, count int) (Sample, error) {
	var manifest struct {
		Entities []schema.Definition `json:"entities"`
	}
	queue := func(i int) string { return fmt.Sprintf("queue%05d", i) }
	for i := range count {
		manifest.Entities = append(manifest.Entities, schema.Definition{Kind: "queue", Path: "shop/" + queue(i)})
	}
	text, err := json.Marshal(manifest)
	if err != nil {
		return nil, err
	}
	node, file, sample := testbed.StartNode(b), b.WriteFile("entities.json", string(text)), Sample{}
	defer func() { node.Stop() }()
	timed := func(key string, times int, want string, step func() string) {
		began := time.Now()
		for range times {
			if got := step(); !strings.Contains(got, want) {
				err = fmt.Errorf("%s: %q is not in %.200q", key, want, got)
			}
		}
		sample[key] = time.Since(began).Seconds() * 1000 / float64(times)
	}
	last := queue(count - 1)
	timed("apply", 1, last, func() string { return node.Operator.Run("apply", file) })
	node.Stop()
	timed("ready", 1, "", func() string { node.Restart(); return "" })
	sample["memory"] = procstat.RSS(node.PID()) / 1e6

	client, token := node.HTTP(), node.Operator.Token("/")
	get := func(key, want, path string) {
		timed(key, 5, want, func() string {
			return testbed.Fetch(b, client, http.MethodGet, node.URL(path), "", "Authorization", token).Body
		})
	}
	get("registry", queue(99), "/shop")
	get("feed", last, fmt.Sprintf("/$Resources/Queues?api-version=2021-05&$skip=%d&$top=100", count-100))
	get("one", last, "/$api/entities/shop/"+last)
	get("all", last, "/$api/entities")
	timed("metrics", 5, "halfway_entity_messages{", node.Metrics)
	timed("ls", 1, last, func() string { return node.Operator.Run("ls", "shop") })
	timed("create", 1, "another", func() string { return node.Operator.Run("queue", "create", "shop/another") })

	link := strings.TrimSpace(node.Operator.Run("console"))
	defer tab.Open("about:blank") // so that it asks for nothing more
	show := func(key, row string, step func()) {
		timed(key, 1, "", func() string {
			step()
			tab.Await(fmt.Sprintf(`[...document.querySelectorAll("tbody tr")].some((row) => row.textContent.includes(%q))`, row))
			return ""
		})
	}
	node.Operator.Run("send", "shop/"+queue(count/2), "so that the overview lists it")
	show("overview", queue(count/2), func() { tab.Open(link) })
	show("list", queue(90), func() { tab.Click(`nav a[href="#/messaging"]`) })
	show("search", last, func() { browser.Run(tab, chromedp.SendKeys(`[type="search"]`, last)) })
	return sample, err
}
