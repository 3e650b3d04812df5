package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"log/slog"
	"os"
	"strconv"
	"strings"
	"sync"
	"text/tabwriter"
	"time"
	"unicode"

	"golang.org/x/term"

	"example.com/halfway/credentials"
	"example.com/halfway/internal/dial"
	"example.com/halfway/internal/fault"
)

// app is what every command shares: the global flags and the standard streams.
type app struct {
	stdin          io.Reader
	stdout, stderr io.Writer

	json, verbose      bool
	profile, namespace string
	started            bool // the command line was accepted

	printing sync.Mutex // keeps the events of several goroutines apart
}

func (a *app) credentials() (c credentials.Credentials, err error) {
	if a.profile != "" {
		c, err = credentials.LoadProfile(a.profile)
	} else {
		c, err = credentials.Load()
	}
	c.Namespace = a.namespace
	return c, err
}

// node returns the way to the node of the user's credentials.
func (a *app) node() (*dial.Node, error) {
	c, err := a.credentials()
	if err != nil {
		return nil, err
	}
	return dial.New(c)
}

// call makes one request of the JSON API. See dial.Call.
func call[Out any](ctx context.Context, a *app, method, path string, in any) (out Out, err error) {
	node, err := a.node()
	if err != nil {
		return out, err
	}
	defer node.Close()
	return dial.Call[Out](ctx, node, method, path, in)
}

func (a *app) logger() *slog.Logger {
	options := &slog.HandlerOptions{}
	if a.verbose {
		options.Level = slog.LevelDebug
	}
	if a.json {
		return slog.New(slog.NewJSONHandler(a.stderr, options))
	}
	return slog.New(slog.NewTextHandler(a.stderr, options))
}

// adoptStandardLog gives what libraries write to Go's standard log the form of ours.
// quic-go's advice on socket buffers is due on most machines, and would land in the
// terminal of everyone who uses ssh through us, so it is kept for --verbose.
func (a *app) adoptStandardLog() {
	log.SetFlags(0)
	log.SetOutput(slog.NewLogLogger(a.logger().Handler(), slog.LevelWarn).Writer())
	if !a.verbose {
		_ = os.Setenv("QUIC_GO_DISABLE_RECEIVE_BUFFER_WARNING", "true") // the name and value are valid
	}
}

// print writes a result: value as a line of JSON under --json, otherwise what text
// writes, with its tab-separated cells aligned.
func (a *app) print(value any, text func(w io.Writer)) error {
	a.printing.Lock()
	defer a.printing.Unlock()
	if a.json {
		encoder := json.NewEncoder(a.stdout)
		encoder.SetEscapeHTML(false)
		return encoder.Encode(value)
	}
	table := tabwriter.NewWriter(a.stdout, 0, 0, 2, ' ', 0)
	text(table)
	return table.Flush()
}

// printLine is print for a result that reads as one sentence.
func (a *app) printLine(value any, format string, args ...any) error {
	return a.print(value, func(w io.Writer) { fmt.Fprintln(w, printable(fmt.Sprintf(format, args...))) })
}

func (a *app) printError(err error) {
	if a.json {
		_ = json.NewEncoder(a.stderr).Encode(map[string]*fault.Error{"error": fault.From(err)})
		return
	}
	lines := strings.Split(err.Error(), "\n")
	for i := range lines {
		lines[i] = printable(strings.ReplaceAll(lines[i], "\t", "  "))
	}
	fmt.Fprintln(a.stderr, "halfway:", strings.Join(lines, "\n"))
}

// confirm asks before something is destroyed, unless yes is set.
func (a *app) confirm(yes bool, question string) error {
	if yes {
		return nil
	}
	if !isTerminal(a.stdin) {
		return fault.New(fault.Invalid, "%s Pass --yes to go ahead", question)
	}
	fmt.Fprint(a.stderr, printable(question), " [y/N] ")
	answer, _ := bufio.NewReader(a.stdin).ReadString('\n')
	if answer = strings.ToLower(strings.TrimSpace(answer)); answer != "y" && answer != "yes" {
		return fault.New(fault.NotAllowed, "nothing was changed")
	}
	return nil
}

func isTerminal[Stream any](stream Stream) bool {
	file, ok := any(stream).(*os.File)
	return ok && term.IsTerminal(int(file.Fd())) // descriptors are small
}

// printable escapes what a terminal would act on instead of showing.
func printable(text string) string {
	var b strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return b.String()
}

// showTime writes a time for a table, or ifZero.
func showTime(t time.Time, ifZero string) string {
	if t.IsZero() {
		return ifZero
	}
	return t.Local().Format(time.DateTime)
}
