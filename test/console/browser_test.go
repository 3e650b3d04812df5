// Package console_test drives the console in headless Chromium, and watches a node
// through its audit log and metrics.
package console_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"example.com/halfway/internal/testbed"
)

// browser is Chromium with one tab.
type browser struct {
	*testing.T
	ctx context.Context
}

func startBrowser(t *testing.T, more ...chromedp.ExecAllocatorOption) *browser {
	path, err := exec.LookPath("chromium")
	if err != nil {
		t.Fatalf("%v; run: make test", err)
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.WindowSize(1280, 800),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.WSURLReadTimeout(testbed.Patience),
		// Nothing but loopback can be reached.
		chromedp.Flag("host-resolver-rules", "MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	allocator, stop := chromedp.NewExecAllocator(context.Background(), append(options, more...)...)
	t.Cleanup(stop)
	ctx, cancel := chromedp.NewContext(allocator)
	t.Cleanup(cancel)
	if err := chromedp.Do(ctx); err != nil {
		t.Fatal(err)
	}
	return &browser{t, ctx}
}

// signedIn returns a browser that has followed a user's link.
func signedIn(t *testing.T, user testbed.Client) *browser {
	b := startBrowser(t)
	b.follow(user)
	return b
}

func (b *browser) follow(user testbed.Client, flags ...string) {
	b.Helper()
	b.do(chromedp.Navigate("about:blank"), chromedp.Navigate(strings.TrimSpace(user.Run(append([]string{"console"}, flags...)...))))
	b.see("h1", "Overview")
}

func run[T any](b *browser, action chromedp.Action[T]) T {
	b.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, testbed.Patience)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	if err != nil {
		b.Fatal(err)
	}
	return result
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.Helper()
	run(b, chromedp.Steps(steps...))
}

// script puts each argument, as a literal, in place of a %s.
func script(format string, args ...string) string {
	literals := make([]any, len(args))
	for i, arg := range args {
		literals[i], _ = json.Marshal(arg)
	}
	return fmt.Sprintf(format, literals...)
}

func (b *browser) eval(format string, args ...string) string {
	b.Helper()
	return run(b, chromedp.Evaluate[string]("Promise.resolve("+script(format, args...)+").then(String)", chromedp.EvalAwaitPromise))
}

func (b *browser) await(format string, args ...string) {
	b.Helper()
	for deadline := time.Now().Add(testbed.Patience / 2); b.eval("Boolean("+format+")", args...) != "true"; time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.Fatalf("never true: %s\nThe page reads:\n%s", script(format, args...), b.eval("document.body.innerText"))
		}
	}
}

// see waits for an element whose text includes text.
func (b *browser) see(selector, text string) {
	b.Helper()
	b.await(`[...document.querySelectorAll(%s)].some((e) => e.textContent.includes(%s))`, selector, text)
}

func (b *browser) seeStat(label, value string) {
	b.Helper()
	b.await(`document.querySelector(%s)?.textContent === %s`, `[data-stat="`+label+`"]`, value)
}

func (b *browser) seeNo(selector, text string) {
	b.Helper()
	b.await(`![...document.querySelectorAll(%s)].some((e) => e.textContent.includes(%s))`, selector, text)
}

// inFront is the open dialog, or else the page.
const inFront = `([...document.querySelectorAll("dialog[open]")].at(-1) ?? document)`

// press works a link or button by its name, with the keyboard.
func (b *browser) press(name string) {
	b.Helper()
	b.await(`[...`+inFront+`.querySelectorAll("a, button, summary")].filter((e) => !e.ariaBusy && (e.ariaLabel ?? e.textContent) === %s)`+
		`.some((e) => (e.focus(), document.activeElement === e))`, name)
	b.do(chromedp.KeyEvent("\r"))
}

// enter puts a value in a form's field.
func (b *browser) enter(name, value string) {
	b.Helper()
	b.await(`[...`+inFront+`.querySelectorAll(%s)].some((e) => (e.value = %s, e.checked = true, `+
		`e.dispatchEvent(new Event("input")), e.dispatchEvent(new Event("change"))))`, `[name="`+name+`"], [type="`+name+`"]`, value)
}

// submit opens a dialog, fills in names and values, and waits for it to succeed.
func (b *browser) submit(opener, action string, fields ...string) {
	b.Helper()
	b.press(opener)
	b.await(`(window.opened = document.querySelector("dialog[open]"))`)
	for i := 0; i < len(fields); i += 2 {
		b.enter(fields[i], fields[i+1])
	}
	b.press(action)
	b.await(`!opened.open`)
}

// open goes to one of the pages in the navigation.
func (b *browser) open(page string) {
	b.Helper()
	b.press(page)
	b.await(`document.querySelector("h1").textContent === %s`, page)
}
