// Package browser drives headless Chromium in tests and benchmarks.
package browser

import (
	"context"
	"os"
	"os/exec"

	"github.com/chromedp/chromedp"

	"example.com/halfway/internal/testbed"
)

// Browser has one tab. Every name under .test leads to loopback, no other name
// resolves, and any certificate is accepted.
type Browser struct {
	t   testbed.T
	ctx context.Context
}

// Start runs the chromium on PATH until the test ends.
func Start(t testbed.T, more ...chromedp.ExecAllocatorOption) Browser {
	t.Helper()
	path, err := exec.LookPath("chromium")
	if err != nil {
		t.Fatalf("%v", err)
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(path), chromedp.WSURLReadTimeout(testbed.Patience),
		chromedp.Flag("host-resolver-rules", "MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1"),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0))
	for _, flag := range []string{"disable-gpu", "disable-quic", "disable-component-update", "no-proxy-server", "ignore-certificate-errors"} {
		options = append(options, chromedp.Flag(flag, true))
	}
	ctx, stop := chromedp.NewExecAllocator(context.Background(), append(options, more...)...)
	t.Cleanup(stop)
	ctx, stop = chromedp.NewContext(ctx)
	t.Cleanup(stop)
	if err := chromedp.Do(ctx); err != nil {
		t.Fatalf("start Chromium: %v", err)
	}
	return Browser{t, ctx}
}

// Run runs one action, which must succeed.
func Run[T any](b Browser, action chromedp.Action[T]) T {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, testbed.Patience)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	if err != nil {
		b.t.Fatalf("in Chromium: %v", err)
	}
	return result
}

// Open loads a page.
func (b Browser) Open(url string) {
	b.t.Helper()
	Run(b, chromedp.Navigate(url))
}

// Click clicks the element that a selector finds, once it is visible.
func (b Browser) Click(selector string) {
	b.t.Helper()
	Run(b, chromedp.Click(selector))
}

// Text returns the value of a JavaScript expression, as a string.
func (b Browser) Text(expression string) string {
	b.t.Helper()
	return Run(b, chromedp.Evaluate[string]("String("+expression+")"))
}

// Await waits until a JavaScript expression is true.
func (b Browser) Await(expression string) {
	b.t.Helper()
	testbed.Eventually(b.t, expression, func() bool { return b.Text("Boolean("+expression+")") == "true" })
}
