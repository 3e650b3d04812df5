package main

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/spf13/cobra"

	"example.com/halfway/internal/frontend/native"
	"example.com/halfway/internal/keys"
)

const namespacesPath = "/$api/namespaces"

func namespaceCommand(a *app) *cobra.Command {
	return parent("namespace", "Create, list and delete tenants (operator only)",
		namespaceCreateCommand(a), namespaceListCommand(a), namespaceDeleteCommand(a))
}

func namespaceCreateCommand(a *app) *cobra.Command {
	var spec keys.Namespace
	command := &cobra.Command{
		Use:   "create NAME",
		Short: "Make a namespace, and print its first key",
		Args:  cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			spec.Name = args[0]
			return a.printIssued(call[native.IssuedKey](command.Context(), a, http.MethodPost, namespacesPath, spec))
		},
	}
	command.Flags().StringVar(&spec.Store, "store", "", "a further postgres:// `URL` to hold the namespace's messages")
	return command
}

func namespaceListCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "list",
		Short: "List the namespaces",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			list, err := call[[]keys.Namespace](command.Context(), a, http.MethodGet, namespacesPath, nil)
			if err != nil {
				return err
			}
			return a.print(list, func(w io.Writer) {
				fmt.Fprintln(w, "NAME\tCREATED\tSTORE")
				for _, namespace := range list {
					fmt.Fprintf(w, "%s\t%s\t%s\n", printable(namespace.Name), showTime(namespace.Created, ""), printable(cmp.Or(namespace.Store, "main")))
				}
			})
		},
	}
}

func namespaceDeleteCommand(a *app) *cobra.Command {
	var yes bool
	command := &cobra.Command{
		Use:   "delete NAME",
		Short: "Delete a namespace with its keys, names and messages",
		Args:  cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			if err := a.confirm(yes, fmt.Sprintf("Delete namespace %s with all its keys and messages?", args[0])); err != nil {
				return err
			}
			if _, err := call[struct{}](command.Context(), a, http.MethodDelete, namespacesPath+"/"+url.PathEscape(args[0]), nil); err != nil {
				return err
			}
			return a.printLine(map[string]string{"deleted": args[0]}, "Deleted namespace %s.", args[0])
		},
	}
	command.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	return command
}
