package main

import (
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/spf13/cobra"

	"example.com/halfway/internal/frontend/native"
	"example.com/halfway/internal/keys"
	"example.com/halfway/internal/sas"
	"example.com/halfway/internal/wire"
)

const keysPath = "/$api/keys"

func keyPath(name string) string { return keysPath + "/" + url.PathEscape(name) }

func keyCommand(a *app) *cobra.Command {
	return parent("key", "Create, list, update, rotate and revoke keys",
		keyCreateCommand(a), keyListCommand(a), keyShowCommand(a), keyUpdateCommand(a), keyRotateCommand(a), keyRevokeCommand(a))
}

const onlyLocalNote = "Invites name localhost, so they work only on the node's machine. For others, start the node with --host NAME."

func onlyLocal(host string) bool { return wire.HostOnly(host) == "localhost" }

func (a *app) printIssued(key native.IssuedKey, err error) error {
	if err != nil {
		return err
	}
	return a.print(key, func(w io.Writer) {
		fmt.Fprintf(w, "Key %s may %s on /%s in namespace %s. Expires: %s.\n\n",
			printable(key.Name), key.Rights, key.Path, printable(key.Namespace), showTime(key.Expires, "never"))
		fmt.Fprintf(w, "For Halfway:\n\n  halfway login %s\n\nFor Azure's clients:\n\n  %s\n", printable(key.Invite), printable(key.ConnectionString))
		if connection, err := sas.ParseConnection(key.ConnectionString); err == nil && onlyLocal(connection.Host) {
			fmt.Fprint(w, "\n", onlyLocalNote, "\n")
		}
	})
}

func keyListCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "list",
		Short: "List the keys that yours manages",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			list, err := call[[]keys.Status](command.Context(), a, http.MethodGet, keysPath, nil)
			if err != nil {
				return err
			}
			return a.print(list, func(w io.Writer) {
				fmt.Fprintln(w, "NAME\tRIGHTS\tPATH\tVERSION\tEXPIRES\tLAST SEEN")
				for _, key := range list {
					version := fmt.Sprint(key.Version)
					if key.Rotating {
						version += " (rotating)"
					}
					fmt.Fprintf(w, "%s\t%s\t/%s\t%s\t%s\t%s\n",
						printable(key.Name), key.Rights, key.Path, version, showTime(key.Expires, "never"), showTime(key.LastSeen, "never"))
				}
			})
		},
	}
}

func keyShowCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "show NAME",
		Short: "Print a key's invite and connection string again",
		Args:  cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			return a.printIssued(call[native.IssuedKey](command.Context(), a, http.MethodGet, keyPath(args[0]), nil))
		},
	}
}

func keyRotateCommand(a *app) *cobra.Command {
	var finish bool
	command := &cobra.Command{
		Use:   "rotate NAME",
		Short: "Give a key a new secret; the old one works until --finish",
		Args:  cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			if !finish {
				return a.printIssued(call[native.IssuedKey](command.Context(), a, http.MethodPost, keyPath(args[0])+"/rotate", nil))
			}
			key, err := call[native.IssuedKey](command.Context(), a, http.MethodPost, keyPath(args[0])+"/finish", nil)
			if err != nil {
				return err
			}
			return a.printLine(key.Key, "Only version %d of key %s works now.", key.Version, key.Name)
		},
	}
	command.Flags().BoolVar(&finish, "finish", false, "retire the old secret, and end the connections that use it")
	return command
}

func keyRevokeCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "revoke NAME",
		Short: "Remove a key, and end the connections that use it",
		Args:  cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			if _, err := call[struct{}](command.Context(), a, http.MethodDelete, keyPath(args[0]), nil); err != nil {
				return err
			}
			return a.printLine(map[string]string{"revoked": args[0]}, "Revoked key %s.", args[0])
		},
	}
}
