package main

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/inspect"
	"example.com/halfway/internal/names"
)

func inspectCommand(a *app) *cobra.Command {
	var path string
	child := func(use, short string, arguments int, run func(context.Context, inspect.Inspector, []string) error) *cobra.Command {
		return &cobra.Command{Use: use, Short: short, Args: cobra.ExactArgs(arguments), RunE: func(command *cobra.Command, args []string) error {
			inspector, err := findInspector(command.Context(), path)
			if err != nil {
				return err
			}
			return run(command.Context(), inspector, args)
		}}
	}
	one := func(use, short string, get func(inspect.Inspector, context.Context, int64) (inspect.Exchange, error)) *cobra.Command {
		return child(use, short, 1, func(ctx context.Context, inspector inspect.Inspector, args []string) error {
			id, err := strconv.ParseInt(args[0], 10, 64)
			if err != nil {
				return fault.New(fault.Invalid, "%q is not the number of an exchange; see: halfway inspect list", args[0])
			}
			exchange, err := get(inspector, ctx, id)
			if err != nil {
				return err
			}
			return a.print(exchange, func(w io.Writer) { printExchange(w, exchange) })
		})
	}
	command := parent("inspect", "Show and replay what `expose --inspect` has kept",
		child("list", "List the exchanges, newest last", 0, func(ctx context.Context, inspector inspect.Inspector, _ []string) error {
			listing, err := inspector.List(ctx)
			if err != nil {
				return err
			}
			return a.print(listing, func(w io.Writer) { printListing(w, listing) })
		}),
		one("show ID", "Show a request and its response", inspect.Inspector.Get),
		one("replay ID", "Send a request to the target again", inspect.Inspector.Replay),
		child("url", "Print the link that opens the page", 0, func(_ context.Context, inspector inspect.Inspector, _ []string) error {
			return a.printLine(map[string]string{"url": inspector.Page()}, "%s", inspector.Page())
		}))
	command.PersistentFlags().StringVar(&path, "path", "", "the exposed `name`, or its inspector's address, if several are being inspected")
	return command
}

func findInspector(ctx context.Context, path string) (inspect.Inspector, error) {
	running, err := inspect.Running(ctx)
	running = slices.DeleteFunc(running, func(i inspect.Inspector) bool {
		wanted := names.Fold(strings.Trim(path, "/"))
		return path != "" && wanted != names.Fold(strings.Trim(i.Path, "/")) && i.URL != "http://"+strings.TrimPrefix(wanted, "http://")+"/"
	})
	switch {
	case err != nil:
		return inspect.Inspector{}, err
	case len(running) == 0:
		return inspect.Inspector{}, fault.New(fault.NotFound, "no such inspector is running as this user; start one with: halfway expose PATH http://HOST:PORT --inspect")
	case len(running) > 1:
		var choices []string
		for _, i := range running {
			choices = append(choices, i.Path+" ("+i.URL+")")
		}
		return inspect.Inspector{}, fault.New(fault.Invalid, "several inspectors are running; choose with --path: %s", strings.Join(choices, ", "))
	}
	return running[0], nil
}

func outcome(s inspect.Summary) string {
	switch {
	case s.Error != "":
		return "failed"
	case s.Status == 0:
		return "waiting"
	default:
		return strconv.Itoa(s.Status)
	}
}

func printListing(w io.Writer, listing inspect.Listing) {
	fmt.Fprintln(w, "ID\tTIME\tSTATUS\tTOOK\tMETHOD\tPATH")
	for _, s := range slices.Backward(listing.Exchanges) {
		took := "-"
		if s.Done {
			took = s.Duration.Round(100 * time.Microsecond).String()
		}
		fmt.Fprintf(w, "%d\t%s\t%s\t%s\t%s\t%s\n", s.ID, showTime(s.Started, ""), outcome(s), took, printable(s.Method), printable(s.URI))
	}
}

func printExchange(w io.Writer, e inspect.Exchange) {
	fmt.Fprintf(w, "Exchange %d, at %s\n\n%s %s\nHost: %s\n", e.ID, showTime(e.Started, ""), printable(e.Method), printable(e.URI), printable(e.Host))
	printHTTPMessage(w, e.Request)
	if e.Status != 0 {
		fmt.Fprintf(w, "\n%d %s\n", e.Status, http.StatusText(e.Status))
		printHTTPMessage(w, e.Response)
	}
	if e.Error != "" {
		fmt.Fprintf(w, "\nFailed: %s\n", printable(e.Error))
	}
}

func printHTTPMessage(w io.Writer, m inspect.Message) {
	fields := func(header http.Header) {
		for _, name := range slices.Sorted(maps.Keys(header)) {
			for _, value := range header[name] {
				fmt.Fprintln(w, printable(name+": "+value))
			}
		}
	}
	if fields(m.Header); m.Size > 0 {
		fmt.Fprintln(w)
	}
	for line := range strings.Lines(m.Text) {
		fmt.Fprintln(w, printable(strings.ReplaceAll(strings.TrimRight(line, "\r\n"), "\t", "    ")))
	}
	if m.Text == "" && m.Size > 0 {
		fmt.Fprintf(w, "[%d bytes that are not text; --json has them]\n", len(m.Body))
	}
	if m.Cut {
		fmt.Fprintf(w, "[cut: %d of %d bytes were kept]\n", len(m.Body), m.Size)
	}
	fields(m.Trailer)
}
