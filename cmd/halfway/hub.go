package main

import (
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/spf13/cobra"

	"example.com/halfway/internal/frontend/rest/schema"
)

func hubCommand(a *app) *cobra.Command {
	command := entityCommand(a, schema.Hub, "Manage event hubs: partitioned logs that many readers replay")
	command.AddCommand(tailCommand(a), forgetCommand(a))
	return command
}

func groupURL(group string) string { return "/consumergroups/" + url.PathEscape(group) }

func forgetCommand(a *app) *cobra.Command {
	var yes bool
	command := &cobra.Command{
		Use:   "forget PATH GROUP",
		Short: "Delete a consumer group's checkpoints",
		Args:  cobra.ExactArgs(2),
		RunE: func(command *cobra.Command, args []string) error {
			return a.withMailbox(args[0], func(hub mailbox) error {
				if err := a.confirm(yes, fmt.Sprintf("Forget how far group %s has read %s?", args[1], hub.path)); err != nil {
					return err
				}
				if _, err := hub.do(command.Context(), http.MethodDelete, groupURL(args[1]), nil, nil); err != nil {
					return err
				}
				return a.printLine(map[string]string{"forgotten": args[1]}, "Forgot consumer group %s.", args[1])
			})
		},
	}
	command.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	return command
}

// showHub writes the tables that follow a hub's settings.
func showHub(w io.Writer, state *schema.HubState) {
	fmt.Fprintln(w, "\nPARTITION\tEVENTS\tBYTES\tFIRST\tLAST\tLAST ENQUEUED")
	for _, p := range state.Partitions {
		first, last := "-", "-"
		if p.Events > 0 {
			first, last = fmt.Sprint(p.First), fmt.Sprint(p.Last)
		}
		fmt.Fprintf(w, "%d\t%d\t%d\t%s\t%s\t%s\n", p.ID, p.Events, p.Bytes, first, last, showTime(p.LastAt, "never"))
	}
	if len(state.Groups) > 0 {
		fmt.Fprintln(w, "\nGROUP\tREADERS\tLAG\tBY PARTITION")
	}
	for _, g := range state.Groups {
		fmt.Fprintf(w, "%s\t%d\t%d\t%v\n", printable(g.Name), g.Readers, g.Lag, g.Lags)
	}
}
