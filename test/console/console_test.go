package console_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"example.com/halfway/internal/frontend/native"
	"example.com/halfway/internal/frontend/rest/schema"
	"example.com/halfway/internal/store/pgtest"
	"example.com/halfway/internal/testbed"
	"example.com/halfway/internal/testbed/assert"
)

func call(node *testbed.Node, user testbed.Client, method, path, body string, header ...string) testbed.Answer {
	return testbed.Fetch(user.T, node.HTTP(), method, node.URL(path), body, append(header, "Authorization", user.Token("/"))...)
}

func deadLetter(node *testbed.Node, path string) {
	locked := call(node, node.Operator, http.MethodPost, "/"+path+"/messages/head", "")
	_, lock, _ := strings.Cut(locked.Header.Get("Location"), "/messages/")
	call(node, node.Operator, http.MethodPost, "/"+path+"/messages/"+lock+"/dead-letter?reason=CardDeclined", "")
}

func startTarget(t *testing.T) *httptest.Server {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "<!doctype html><h1>relayed page</h1>", strings.Repeat(" ", 64<<10))
	}))
	t.Cleanup(server.Close)
	return server
}

func (b *browser) sendAndReceiveThree() {
	b.submit("Create", "Create", "path", "shop/orders")
	b.seeStat("Length", "0")
	for _, body := range []string{"one", "two", "three"} {
		b.submit("Send message", "Send", "body", body)
	}
	b.seeStat("Length", "3")
	for _, left := range []string{"2", "1", "0"} {
		b.press("Receive")
		b.seeStat("Length", left)
	}
	if got := b.eval(`[...document.querySelectorAll("#received pre")].map((e) => e.textContent)`); got != "one,two,three" {
		b.Fatalf("received %q", got)
	}
}

func TestMessaging(t *testing.T) {
	t.Parallel()
	node, b := testbed.StartNode(t), startBrowser(t)
	b.do(chromedp.Navigate("http://" + node.Admin))
	b.enter("secret", node.Operator.Key("reader", "listen", "/").ConnectionString())
	b.press("Sign in")
	b.see(".alert", "lacks the manage right")
	b.enter("secret", " "+node.Operator.ConnectionString()+"\n")
	b.press("Sign in")
	b.sendAndReceiveThree()

	_, secret, _ := strings.Cut(node.Operator.ConnectionString(), "SharedAccessKey=")
	if kept := b.eval(`JSON.stringify([localStorage, document.cookie, location.href])`); !strings.HasPrefix(kept, `[{},"",`) ||
		strings.Contains(kept+b.eval("JSON.stringify(sessionStorage)")+node.Log(), secret) {
		t.Fatalf("the secret was kept or logged: %s", kept)
	}

	const markup = `<img id=injected src=x onerror=alert(1)>`
	properties, _ := json.Marshal(map[string]string{markup: markup + "value"})
	b.submit("Send message", "Send", "body", markup+"body", "properties", string(properties), "Label", markup+"label")
	b.see("pre", markup+"body")
	b.see("dt", markup)
	b.see("dd", markup+"value")
	b.see("dd", markup+"label")
	b.await(`!document.getElementById("injected")`)

	deadLetter(node, "shop/orders")
	b.press("Dead letters")
	b.see(".message", "CardDeclined")
	b.submit("Resubmit all", "Resubmit")
	b.seeStat("Dead letters", "0")
	b.seeStat("Length", "1")

	b.press("Settings")
	b.enter("lock", "45s")
	b.press("Save")
	b.see("#toast", "Saved")
	if shown := node.Operator.Run("queue", "show", "shop/orders"); !strings.Contains(shown, "45s") {
		t.Fatal(shown)
	}
	b.press("Messages")
	call(node, node.Operator, http.MethodPost, "/shop/orders/messages", "["+strings.Repeat(`{"Body":"filler"},`, 19)+`{"Body":"overleaf"}]`, "Content-Type", schema.BatchType)
	b.press("Next")
	b.see("pre", "overleaf")
	b.submit("Purge", "Purge")
	b.seeStat("Length", "0")
	b.submit("Delete", "Delete")
	b.see(".empty", "There is no queue")

	b.submit("Create", "Create", "path", markup)
	b.see("h1", markup)
	for _, page := range []string{"Names", "Overview", "Messaging"} {
		b.open(page)
		b.see("td", markup)
		b.await(`!document.getElementById("injected")`)
	}

	for _, kind := range [][]string{{"buffer"}, {"queue", "sessions", "on"}} {
		b.open("Messaging")
		b.submit("Create", "Create", append([]string{"path", kind[0], "kind", kind[0]}, kind[1:]...)...)
		b.submit("Send message", "Send", "body", "for the "+kind[0], "SessionId", "ann")
		b.press("Receive")
		b.see("#received", "for the "+kind[0])
		b.seeStat("Length", "0")
	}
	b.open("Messaging")
	b.submit("Create", "Create", "path", "readings", "kind", "hub", "partitions", "1")
	b.submit("Send message", "Send", "body", "21.5")
	b.see("pre", "21.5")

	b.open("Messaging")
	b.submit("Create", "Create", "path", "news", "kind", "topic")
	b.submit("Add subscription", "Create", "path", "europe", "filter", "region = 'us'")
	b.press("Rules")
	b.submit("Edit $Default", "Save", "filter", "region = 'eu'", "action", "SET seen = 'yes'")
	b.submit("Add rule", "Add", "name", "large", "correlation", `{"label": "large"}`)
	b.see("td", `"label":"large"`)
	b.submit("Delete large", "Delete")
	b.seeNo("td", "large")
	b.submit("Send to topic", "Send", "properties", `{"region": "eu"}`)
	b.seeStat("Length", "1")
	b.press("Try $Default")
	b.press("Try it")
	b.see("#result", `seen"yes"`)
	b.enter("properties", `{"region": "us"}`)
	b.press("Try it")
	b.see("#result", "Does not match")
}

func TestKeysNamespacesAndListeners(t *testing.T) {
	t.Parallel()
	node := testbed.StartNode(t)
	for _, path := range []string{"office/jobs", "private/payroll"} {
		node.Operator.Run("queue", "create", path, "--json")
		node.Operator.Run("send", path, "hello")
	}
	office, private := node.Operator.Serve("expose", "office/db", "5432"), node.Operator.Serve("expose", "private/db", "5432", "--listed")
	b := signedIn(t, node.Operator)
	b.press("Listeners")
	b.see("main", "2 online, 0 offline")
	office.Stop()
	b.see("tbody tr:first-child", "office/dboffline")
	b.see("tbody tr:first-child td:last-child time", "")

	b.open("Keys")
	b.submit("Create key", "Create key", "name", "branch", "path", "office", "manage", "on")
	invite := b.eval(`document.querySelector("[name=invite]").value`)
	b.press("Done")
	branch := node.Operator.With("HALFWAY_CONNECTION_STRING=" + invite)
	b.submit("Edit branch", "Save", "publish", "on", "domains", "A.example.com, b.example.com", "expires", "in a week")
	b.see("tr", "branchlisten send manage publish /office")
	edited := testbed.JSON[native.Identity](branch, "whoami")
	assert.Same(t, "the domains", edited.Domains, []string{"a.example.com", "b.example.com"})
	assert.Equal(t, "the key's life", time.Until(edited.Expires).Round(time.Hour), 7*24*time.Hour)
	b.submit("Edit branch", "Save")
	assert.Same(t, "the key, saved as it was shown", testbed.JSON[native.Identity](branch, "whoami"), edited)
	b.submit("Edit branch", "Save", "expires", "never", "domains", "")
	if edited = testbed.JSON[native.Identity](branch, "whoami"); !edited.Expires.IsZero() || edited.Domains != nil {
		t.Errorf("the key is still bounded: %+v", edited)
	}
	b.submit("Rotate branch", "Rotate")
	b.await(`document.querySelector("[name=invite]").value !== %s`, invite)
	b.press("Done")

	b.open("Namespaces")
	b.submit("Create namespace", "Create namespace", "name", "acme")
	tenant := b.eval(`document.querySelector("[name=connectionString]").value`)
	b.press("Done")
	b.see("td", "10 GiB")
	b.submit("Edit acme", "Save", "storage", "0.5", "entities", "77")
	b.see("td", "512 MiB")
	b.submit("Edit acme", "Save", "storage", "")
	assert.Contains(t, strings.Join(strings.Fields(node.Operator.Run("namespace", "list")), " "), "unlimited 77 ")
	b.press("Open acme")
	b.seeStat("Entities", "0")
	b.submit("Create", "Create", "path", "theirs")
	b.see("h1", "theirs")

	signIn := func(secret string) {
		b.press("Sign out")
		b.enter("secret", secret)
		b.press("Sign in")
		b.see("aside", "Sign out")
		b.seeNo("aside nav", "Namespaces")
	}
	signIn(tenant)
	b.open("Overview")
	b.see("td", "theirs")
	b.seeStat("Entities", "1")
	b.seeStat("Listeners online", "0")

	signIn(invite)
	b.seeStat("Messages", "1")
	for page, own := range map[string]string{"Overview": "office/jobs", "Names": "jobs", "Listeners": "office/db", "Messaging": "office/jobs", "Keys": "branch"} {
		b.open(page)
		b.see("td", own)
		if text := b.eval(`document.querySelector("main").textContent`); strings.Contains(text, "private") || strings.Contains(text, "traffic") {
			t.Errorf("%s shows what is not the key's: %s", page, text)
		}
	}
	private.Stop()
	node.Operator.Run("key", "rotate", "branch", "--finish")
	b.see("h1", "Sign in")

	b.follow(node.Operator)
	b.open("Keys")
	b.submit("Revoke branch", "Revoke")
	b.seeNo("td", "branch")
	b.open("Namespaces")
	b.submit("Delete acme", "Delete", "name", "acme")
	b.seeNo("td", "acme")
}

func TestOtherOriginsAreKeptOut(t *testing.T) {
	t.Parallel()
	node, other := testbed.StartNode(t, "--admin-host", "Console.test"), startTarget(t)
	admin, token := "http://"+node.Admin, node.Operator.Token("/")
	link := strings.TrimSpace(node.Operator.Run("console"))
	b := startBrowser(t)
	b.do(chromedp.Navigate(link))
	b.see("h1", "Overview")
	b.await(`!location.hash.includes("code")`)

	// Even with a good token, and in a browser that is signed in.
	b.do(chromedp.Navigate(other.URL))
	for _, options := range []string{`headers: {Authorization: token}`, `mode: "no-cors", credentials: "include"`} {
		outcome := b.eval(`((url, token) => fetch(url + "?sb-hc-token=" + encodeURIComponent(token), {method: "POST", body: '{"kind":"queue","path":"planted"}', `+
			options+`}).then(() => "answered", () => "blocked"))(%s, %s)`, admin+"/$api/entities", token)
		if outcome != "blocked" || strings.Contains(node.Operator.Run("ls"), "planted") {
			t.Errorf("with %s, another origin was %s", options, outcome)
		}
	}
	if policy := testbed.Fetch(t, node.HTTP(), http.MethodGet, admin, "").Header.Get("Content-Security-Policy"); !strings.Contains(policy, "frame-ancestors 'none'") {
		t.Errorf("the console can be framed: %s", policy)
	}
	for _, path := range []string{"/", "/$api/whoami", "/metrics"} {
		b.do(chromedp.Navigate(strings.Replace(admin, "127.0.0.1", "rebound.test", 1) + path))
		b.see("body", "--admin-host")
	}
	b.do(chromedp.Navigate(strings.Replace(link, "127.0.0.1", "console.test", 1)))
	b.see(".alert", "the link has been used")
	b.see(".alert", "not encrypted")

	node.Operator.Serve("expose", "site", other.URL, "--public")
	if got := call(node, node.Operator, http.MethodGet, "/site/", ""); !strings.Contains(got.Body, "relayed page") {
		t.Fatalf("the node's own port answered %d", got.Status)
	}
	if got := testbed.Fetch(t, node.HTTP(), http.MethodGet, admin+"/site/", "", "Authorization", token); got.Status != http.StatusNotFound {
		t.Errorf("the admin port answered %d for a relayed page", got.Status)
	}
	if got := call(node, node.Operator.Key("manager", "manage", "/"), http.MethodPost, "/$api/console/links", ""); got.Status != http.StatusForbidden {
		t.Errorf("a token that expires got %d for a session as good as its key", got.Status)
	}
	if got := node.Operator.Key("sender", "send", "/").Try("console"); got.Status != 3 {
		t.Errorf("a key without the manage right got %+v", got)
	}
}

func TestOnEveryNodeOfACluster(t *testing.T) {
	t.Parallel()
	url := pgtest.Start(t).NewDatabase()
	owner := testbed.StartNode(t, "--store", url)
	owner.Operator.Run("queue", "create", "first")
	other := testbed.StartNode(t, "--store", url)
	owner.Operator.Serve("expose", "site", startTarget(t).Listener.Addr().String(), "--no-direct")
	tunnel := owner.Operator.Serve("connect", "site", "--no-direct")

	b := startBrowser(t)
	b.follow(owner.Operator, "--admin", other.Admin)
	b.seeStat("Listeners online", "1")
	charts := func(series, url string) {
		testbed.Eventually(t, "the other node's traffic is charted as "+series, func() bool {
			testbed.Fetch(t, owner.HTTP(), http.MethodGet, url, "")
			return b.eval(`[...document.querySelectorAll(".legend span")].some((e) => e.textContent.startsWith(%s) && e.textContent.includes("iB/s"))`, series) == "true"
		})
	}
	charts("Between agents", "http://"+tunnel.Address)
	b.see(".legend span", "Public 0 B/s")
	owner.Operator.Serve("expose", "open", startTarget(t).URL, "--public")
	charts("Public", owner.URL("/open/"))
	b.sendAndReceiveThree()

	call(other, owner.Operator.Key("reader", "listen", "/"), http.MethodPost, "/first/messages", "")
	const refusals = `halfway_refusals_total{code="forbidden"} `
	testbed.Eventually(t, "the node that was reached counts the refusal", func() bool { return strings.Contains(other.Metrics(), refusals+"1") })
	if !strings.Contains(owner.Metrics(), refusals+"0") {
		t.Error("the refusal was counted twice")
	}
}

func TestManyEntities(t *testing.T) {
	t.Parallel()
	const count = 10_000
	node := testbed.StartNode(t)
	var creating sync.WaitGroup
	for first := 0; first < count; first += 250 {
		entities := make([]string, 250)
		for i := range entities {
			entities[i] = fmt.Sprintf(`{"kind":"queue","path":"sites/q%05d"}`, first+i)
		}
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+node.Admin+"/$api/apply", strings.NewReader(`{"entities":[`+strings.Join(entities, ",")+"]}"))
		request.Header.Set("Authorization", node.Operator.Token("/"))
		creating.Go(func() {
			response, err := new(http.Transport).RoundTrip(request)
			if err != nil || response.Body.Close() != nil || response.StatusCode != http.StatusOK {
				t.Errorf("apply: %v, %v", response, err)
			}
		})
	}
	creating.Wait()
	node.Operator.Run("send", "sites/q09876", "hello")
	node.Operator.Namespace("small").Run("queue", "create", "only")

	metrics := node.Metrics()
	t.Logf("/metrics is %d bytes", len(metrics))
	for _, want := range []string{`path="sites/q09876",state="active"} 1`, `path="only"`, `halfway_namespace_entities_omitted{namespace="default"} 9001`} {
		if !strings.Contains(metrics, want) || len(metrics) > 2<<20 {
			t.Errorf("%d bytes of metrics, which should have %s", len(metrics), want)
		}
	}

	b := signedIn(t, node.Operator)
	b.see("tbody tr:first-child", "q09876")
	b.open("Messaging")
	b.see(".note", "Showing 100 of 10,000")
	b.enter("search", "Q0777")
	b.await(`document.querySelectorAll("tbody tr").length === 10`)
	b.open("Names")
	b.press("More names…")
	b.see("td", "q00399")
	if largest := b.eval(`Math.max(...performance.getEntriesByType("resource").map((r) => r.decodedBodySize)) < 100_000`); largest != "true" {
		t.Error("an answer grew with the number of entities")
	}
}
