package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/frontend/native"
	"example.com/halfway/internal/frontend/rest/schema"
	"example.com/halfway/internal/keys"
)

const namespacesPath = "/$api/namespaces"

func namespaceCommand(a *app) *cobra.Command {
	return parent("namespace", "Manage tenants and their budgets (operator only)",
		namespaceCreateCommand(a), namespaceUpdateCommand(a), namespaceListCommand(a), namespaceDeleteCommand(a))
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
	budgetFlags(command.Flags(), &spec.Budget)
	return command
}

func budgetFlags(flags *pflag.FlagSet, budget *keys.Budget) {
	flags.Func("storage", fmt.Sprintf("the `size` of all its messages, or unlimited (at first %s)", schema.Size(keys.DefaultTenantStorage)), func(text string) error {
		if err := (*schema.Size)(&budget.Storage).UnmarshalText([]byte(text)); err != nil || budget.Storage > 0 {
			return err
		}
		return errors.New("write a size above zero, or unlimited")
	})
	flags.IntVar(&budget.Entities, "entities", 0, fmt.Sprintf("the `number` of entities that it may have (at first %d)", keys.DefaultEntities))
}

func namespaceUpdateCommand(a *app) *cobra.Command {
	var changes keys.Budget
	command := &cobra.Command{
		Use:   "update NAME",
		Short: "Change a namespace's budget",
		Args:  cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			if changes == (keys.Budget{}) {
				return fault.New(fault.Invalid, "there is nothing to change; pass --storage or --entities")
			}
			if _, err := call[struct{}](command.Context(), a, http.MethodPatch, namespacesPath+"/"+url.PathEscape(args[0]), changes); err != nil {
				return err
			}
			return a.printLine(map[string]string{"updated": args[0]}, "Updated namespace %s.", args[0])
		},
	}
	budgetFlags(command.Flags(), &changes)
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
				fmt.Fprintln(w, "NAME\tCREATED\tSTORAGE\tENTITIES\tSTORE")
				for _, namespace := range list {
					fmt.Fprintf(w, "%s\t%s\t%s\t%d\t%s\n", printable(namespace.Name), showTime(namespace.Created, ""),
						schema.Size(namespace.Budget.Storage), namespace.Budget.Entities, printable(cmp.Or(namespace.Store, "main")))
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
