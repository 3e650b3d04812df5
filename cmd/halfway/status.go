package main

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.com/halfway/internal/agent"
	"example.com/halfway/internal/status"
)

func statusCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "status",
		Short: "Show what the agents on this machine are doing",
		Long: "Show each entry of your running agent, expose, connect, proxy and listen commands, with its route, " +
			"round-trip time and traffic. Run as root, it shows those of every user and of the system service.",
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			reports := status.Gather(command.Context())
			return a.print(reports, func(w io.Writer) {
				if len(reports) == 0 {
					fmt.Fprintln(w, "No agent is running as this user. To see a system service, run this as root.")
				}
				for i, report := range reports {
					if i > 0 {
						fmt.Fprintln(w)
					}
					showReport(w, report)
				}
			})
		},
	}
}

func showReport(w io.Writer, report status.Report) {
	process, node := fmt.Sprintf("pid %d", report.PID), "connected to "+report.Node
	if report.User != "" {
		process += ", " + report.User
	}
	if !report.Connected {
		node = "not connected: " + report.Error
	}
	fmt.Fprintln(w, printable(strings.TrimSpace(fmt.Sprintf("%s (%s): %s", strings.TrimSpace(report.Command+" "+report.Config), process, node))))
	for problem := range strings.Lines(report.ConfigError) {
		fmt.Fprintln(w, "  Not reloaded:", printable(strings.TrimSpace(problem)))
	}
	if len(report.Entries) > 0 {
		fmt.Fprintln(w, "  KIND\tPATH\tADDRESS\tSTATE\tROUTE\tROUND TRIP\tOPEN\tSENT\tRECEIVED")
	}
	for _, e := range report.Entries {
		showRow(w, []string{e.Kind, e.Path, e.Address, e.State}, agent.LinkStatus{
			Route: e.Route, Carrier: e.Carrier, RoundTrip: e.RoundTrip, Streams: e.Streams, Sent: e.Sent, Received: e.Received,
		})
		if len(e.Links) > 1 {
			for _, link := range e.Links {
				showRow(w, []string{"", "  with " + cmp.Or(link.Peer, "the node"), " ", " "}, link)
			}
		}
	}
	for _, e := range report.Entries {
		if e.Error != "" {
			fmt.Fprintln(w, printable(fmt.Sprintf("  %s %s: %s", e.Kind, e.Path, e.Error)))
		}
	}
}

func showRow(w io.Writer, names []string, link agent.LinkStatus) {
	route, roundTrip := cmp.Or(link.Route, "-"), "-"
	if link.Carrier != "" {
		route += " (" + link.Carrier + ")"
	}
	if link.RoundTrip > 0 {
		roundTrip = fmt.Sprintf("%.2f ms", float64(link.RoundTrip)/float64(time.Millisecond))
	}
	fmt.Fprintf(w, "  %s\t%s\t%s\t%s\t%s\t%s\t%d\t%s\t%s\n", printable(names[0]), printable(names[1]), printable(cmp.Or(names[2], "-")),
		printable(names[3]), printable(route), roundTrip, link.Streams, showSize(link.Sent), showSize(link.Received))
}
