package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"example.com/halfway/internal/dial"
	"example.com/halfway/internal/names"
	"example.com/halfway/registry"
)

func lsCommand(a *app) *cobra.Command {
	var depth int
	command := &cobra.Command{
		Use:   "ls [PATH]",
		Short: "Show the tree of names",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			path, err := names.Parse(strings.Join(args, ""))
			if err != nil {
				return err
			}
			node, err := a.node()
			if err != nil {
				return err
			}
			entries, err := listNames(command.Context(), node, path, depth)
			if err != nil {
				return err
			}
			return a.print(entries, func(w io.Writer) {
				for _, entry := range entries {
					if entry.Kind == registry.KindBranch {
						fmt.Fprintf(w, "%s/\t\n", entry.Path)
					} else {
						fmt.Fprintf(w, "%s\t%s\n", entry.Path, printable(entry.Summary()))
					}
				}
			})
		},
	}
	command.Flags().IntVar(&depth, "depth", names.MaxDepth, "how many levels to show")
	return command
}

// listNames returns a leaf, or the names beneath a branch with each before its children.
func listNames(ctx context.Context, node *dial.Node, path names.Path, depth int) ([]registry.Entry, error) {
	entries := []registry.Entry{}
	query := url.Values{"limit": {strconv.Itoa(registry.MaxPageSize)}, "depth": {strconv.Itoa(depth)}}.Encode()
	for {
		page, err := dial.Call[registry.Page](ctx, node, http.MethodGet, "/$api/names"+path.Escaped()+"?"+query, nil)
		if err != nil {
			return nil, err
		}
		if page.Kind != registry.KindBranch {
			return []registry.Entry{page.Entry}, nil
		}
		entries = append(entries, page.Entries...)
		// Only the query: behind a proxy, the node may not know its own address.
		if _, query, _ = strings.Cut(page.Next, "?"); query == "" {
			return entries, nil
		}
	}
}
