// Package console_test drives the console in headless Chromium, and watches a node
// through its audit log and metrics.
package console_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"example.com/halfway/internal/testbed"
	chromium "example.com/halfway/test/tools/browser"
)

// browser works the console as a user would.
type browser struct {
	*testing.T
	tab chromium.Browser
}

func startBrowser(t *testing.T) *browser {
	return &browser{t, chromium.Start(t, chromedp.WindowSize(1280, 800))}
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
	return chromium.Run(b.tab, action)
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
