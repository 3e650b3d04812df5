package web

import (
	"compress/gzip"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"example.com/halfway/internal/inspect"
	"example.com/halfway/internal/testbed"
	"example.com/halfway/internal/testbed/assert"
	"example.com/halfway/test/tools/browser"
)

const markup = `<img src=x onerror="document.title='run'"><script>document.title='run'</script>`

type inspected struct {
	*testbed.Node
	expose testbed.Service
	runs   *atomic.Int64
}

// startInspected exposes a target that answers with its request's body, compressed.
func startInspected(t *testing.T) inspected {
	i := inspected{Node: testbed.StartNode(t), runs: new(atomic.Int64)}
	i.expose = i.Operator.Serve("expose", "hooks", "--public", "--inspect", "--inspect-address", "0", "http://"+startTarget(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.Header().Set("Content-Encoding", "gzip")
		w.Header().Set("Signature", r.Header.Get("Signature"))
		compressed := gzip.NewWriter(w)
		fmt.Fprintf(compressed, "run %d of %s", i.runs.Add(1), body)
		_ = compressed.Close()
	}))
	return i
}

func TestInspectorCommands(t *testing.T) {
	t.Parallel()
	i := startInspected(t)
	user := i.Operator
	testbed.Fetch(t, i.HTTP(), http.MethodPost, i.expose.Address+"paid?order=7", `{"note":"é","id":12345678901234567890}`, "Signature", "abc")
	testbed.Fetch(t, i.HTTP(), http.MethodPut, i.expose.Address+"colour", "\x1b[31mred")
	list := user.Run("inspect", "list")
	assert.Contains(t, strings.Join(strings.Fields(list), " "), "POST /paid?order=7 2")
	shown := user.Run("inspect", "show", "1")
	for _, part := range []string{"Signature: abc", "X-Forwarded-For: 127.0.0.1", "\n  \"id\": 12345678901234567890\n", "200 OK", `run 1 of {"note":"é"`} {
		assert.Contains(t, shown, part)
	}
	assert.Contains(t, user.Run("inspect", "show", "2"), `\x1b[31mred`)

	again := testbed.JSON[inspect.Exchange](user, "inspect", "replay", "1")
	assert.Equal(t, "the replay", fmt.Sprint(again.ID, again.ReplayOf, again.URI, again.Response.Header["Signature"], again.Response.Text),
		`3 1/paid?order=7[abc]run 3 of {"note":"é","id":12345678901234567890}`)

	_, secret, _ := strings.Cut(strings.TrimSpace(user.Run("inspect", "url")), "#")
	assert.Equal(t, "the secret was printed or logged", strings.Contains(i.expose.Output()+i.expose.Log(), secret), false)
	api := i.expose.Ready["inspector"] + "api/exchanges"
	assert.Equal(t, "with the secret", get(t, i.HTTP(), api, "Authorization", "Bearer "+secret).Status, http.StatusOK)
	assert.Equal(t, "without it", get(t, i.HTTP(), api).Status, http.StatusUnauthorized)
	assert.Equal(t, "by another name", get(t, i.HTTP(), api, "Authorization", "Bearer "+secret, "Host", "rebound.test").Status, http.StatusForbidden)
	assert.Contains(t, get(t, i.HTTP(), i.expose.Ready["inspector"]).Header.Get("Content-Security-Policy"), "frame-ancestors 'none'")
	refused(t, testbed.NewClient(t), 1, "no such inspector", "inspect", "list")

	down := user.Serve("expose", "down", "http://"+testbed.FreeAddress(t), "--public", "--inspect", "--inspect-address", "0")
	get(t, i.HTTP(), down.Address)
	refused(t, user, 2, "choose with --path", "inspect", "list")
	assert.Contains(t, user.Run("inspect", "show", "1", "--path", "/Down"), "Failed: the listener cannot connect")
	down.Kill()
	assert.Contains(t, user.Run("inspect", "list"), "/colour")

	refused(t, user, 2, "HTTP target", "expose", "x", "5432", "--inspect", "--inspect-address", "0")
	refused(t, user, 2, "not on loopback", "expose", "x", "http://localhost:1", "--inspect", "--inspect-address", "0.0.0.0:0")
}

func TestInspectorInChromium(t *testing.T) {
	t.Parallel()
	i := startInspected(t)
	dialNode(t, i.Node).send(fmt.Sprintf("POST /hooks/<b>x</b> HTTP/1.1\r\nHost: localhost\r\nSignature: %s\r\nContent-Length: %d\r\n\r\n%[1]s", markup, len(markup))).answer()
	page := strings.TrimSpace(i.Operator.Run("inspect", "url"))
	const detail = "document.getElementById('detail').textContent"

	b := browser.Start(t)
	b.Open(page)
	b.Await(detail + ".includes('run 1 of')")
	assert.Equal(t, "markup shown as text", strings.Count(b.Text(detail), markup), 4)
	assert.Contains(t, b.Text("document.getElementById('list').textContent"), "POST/<b>x</b>200")
	assert.Equal(t, "elements made from it", b.Text("document.querySelectorAll('main img, main script, main span b, h2 b').length"), "0")
	assert.Equal(t, "the title", b.Text("document.title"), "/hooks · Halfway inspector")

	b.Click("#replay")
	b.Await(detail + ".includes('replay of #1') && " + detail + ".includes('run 2 of')")

	// Another origin fails even if it knows the secret.
	address, secret, _ := strings.Cut(page, "#")
	_, port, _ := net.SplitHostPort(strings.Trim(strings.TrimPrefix(address, "http://"), "/"))
	b.Open("http://" + startTarget(t, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `<!doctype html><script type="module">
			const headers = {Authorization: 'Bearer %[2]s'};
			const tries = await Promise.allSettled([
				fetch('%[1]sapi/exchanges', {headers}),
				fetch('%[1]sapi/exchanges', {method: 'DELETE', headers}),
				fetch('%[1]sapi/exchanges/1/replay', {method: 'POST', headers}),
				fetch('%[1]sapi/exchanges/1/replay', {method: 'POST', headers, mode: 'no-cors'}).then((r) => r.json())]);
			document.title = tries.map((t) => t.status).join();</script>`, address, secret)
	}))
	b.Await("document.title")
	assert.Equal(t, "another origin's tries", b.Text("document.title"), "rejected,rejected,rejected,rejected")
	b.Open("http://rebound.test:" + port + "/#" + secret)
	assert.Contains(t, b.Text("document.body.textContent"), "only at a loopback address")
	assert.Equal(t, "runs", i.runs.Load(), 2)

	b.Open(page)
	b.Await("document.querySelectorAll('li').length === 2")
	b.Click("#clear")
	b.Await("document.querySelectorAll('li').length === 0 && !" + detail)
}
