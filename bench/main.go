// Command bench measures Halfway beside its peers, in one run on one machine.
//
//	go run ./bench [flags] [SUITE...]
//
// It prints Markdown tables, or JSON. A missed target is reported, and is not an
// error: the exit status says only whether everything could be measured.
package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"
)

// Suites has one method for each suite, in that suite's file:
//
//	func (Suites) Tunnel(b *Bench)
//
// The suite's name is the method's, in lower case.
type Suites struct{}

func findSuites() map[string]func(*Bench) {
	suites := map[string]func(*Bench){}
	for method, value := range reflect.ValueOf(Suites{}).Methods() {
		suites[strings.ToLower(method.Name)] = value.Interface().(func(*Bench))
	}
	return suites
}

func main() { os.Exit(runSuites()) }

func runSuites() (status int) {
	suites := findSuites()
	names := slices.Sorted(maps.Keys(suites))
	var settings Settings
	flag.IntVar(&settings.Rounds, "rounds", 3, "how many times each contender is measured")
	flag.Float64Var(&settings.Scale, "scale", 1, "multiply the time that each case runs")
	asJSON := flag.Bool("json", false, "print JSON, not Markdown")
	savePath := flag.String("save", "", "also write JSON to this `file`")
	page := flag.String("publish", "", "measure nothing: write the saved runs that are named into this `page`")
	flag.Usage = func() {
		fmt.Fprintf(os.Stderr, "usage: bench [flags] [SUITE...]\nsuites: %s\n", strings.Join(names, " "))
		flag.PrintDefaults()
	}
	flag.Parse()
	if *page != "" {
		if err := publish(*page, flag.Args()); err != nil {
			fmt.Fprintln(os.Stderr, "bench:", err)
			return 1
		}
		return 0
	}
	if settings.Rounds < 1 || settings.Scale <= 0 || slices.ContainsFunc(flag.Args(), func(name string) bool { return suites[name] == nil }) {
		flag.Usage()
		return 2
	}
	if flag.NArg() > 0 {
		names = flag.Args()
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	run := runRecord{
		Machine:  fmt.Sprintf("%s/%s, %d cores, %s", runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), runtime.Version()),
		Settings: settings,
	}
	if !*asJSON {
		fmt.Printf("Medians of %d interleaved rounds on %s. A ratio above 1 is in Halfway's favour.\n", settings.Rounds, run.Machine)
	}
	for _, name := range names {
		started := time.Now()
		b := runSuite(ctx, name, settings, suites[name])
		b.Logf("took %s", time.Since(started).Round(time.Second))
		run.Tables = append(run.Tables, b.tables...)
		if b.Failed() {
			run.Failed, status = append(run.Failed, name), 1
		}
		for _, table := range b.tables {
			if !*asJSON {
				fmt.Print("\n", table.markdown())
			}
		}
		if ctx.Err() != nil {
			return 1
		}
	}

	text, err := json.MarshalIndent(run, "", "  ")
	if err == nil && *asJSON {
		_, err = fmt.Printf("%s\n", text)
	}
	if err == nil && *savePath != "" {
		err = os.WriteFile(*savePath, text, 0o644)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		return 1
	}
	return status
}

type runRecord struct {
	Machine string `json:"machine"`
	Settings
	Tables []tableRecord `json:"tables"`
	Failed []string      `json:"failedSuites,omitempty"`
}
