package main

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.com/halfway/credentials"
	"example.com/halfway/internal/dial"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/frontend/native"
	"example.com/halfway/internal/names"
	"example.com/halfway/internal/sas"
	"example.com/halfway/internal/textfile"
)

func loginCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "login INVITE|-",
		Short: "Check an invite with its node, and save it",
		Long:  "Check an invite, or a connection string, with its node and save it. With - it is read from standard input, which keeps it out of the shell's history.",
		Args:  cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) (err error) {
			c := credentials.Credentials{Secret: args[0]}
			if c.Secret == "-" {
				if c.Secret, err = textfile.ReadAll(a.stdin); err != nil {
					return err
				}
			}
			if err := c.Validate(); err != nil && !strings.Contains(c.Secret, "=") {
				return fault.New(fault.Invalid, "that is not a whole invite; copy all of the word that starts with hw1_ from `halfway key create`")
			}
			if c, err = c.Trusting(os.Getenv("HALFWAY_CA")); err != nil {
				return err
			}
			node, err := dial.New(c)
			if err != nil {
				return err
			}
			identity, err := dial.Call[native.Identity](command.Context(), node, http.MethodGet, "/$api/whoami", nil)
			if err != nil {
				return err
			}
			path, err := c.SaveProfile(cmp.Or(a.profile, credentials.DefaultProfile))
			if err != nil {
				return err
			}
			return a.printLine(identity, "Logged in to %s with key %s (%s on /%s). Saved in %s",
				node.Address(), identity.Key, identity.Rights, identity.Path, path)
		},
	}
}

func whoamiCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "whoami",
		Short: "Show the node, key and rights in use",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			identity, err := call[native.Identity](command.Context(), a, http.MethodGet, "/$api/whoami", nil)
			if err != nil {
				return err
			}
			c, err := a.credentials()
			if err != nil {
				return err
			}
			return a.print(identity, func(w io.Writer) {
				fmt.Fprintf(w, "Node\t%s\nNamespace\t%s\nKey\t%s\nRights\t%s\nPath\t/%s\nExpires\t%s\nFrom\t%s\n",
					printable(identity.Node), printable(identity.Namespace), printable(identity.Key),
					identity.Rights, identity.Path, showTime(identity.Expires, "never"), printable(c.Source))
			})
		},
	}
}

func tokenCommand(a *app) *cobra.Command {
	var life time.Duration
	command := &cobra.Command{
		Use:     "token PATH",
		Short:   "Print a token for PATH and everything beneath it",
		Example: `  curl -H "Authorization: $(halfway token office)" https://localhost:7443/office`,
		Args:    cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			path, err := names.Parse(args[0])
			if err != nil {
				return err
			}
			if a.namespace != "" {
				return fault.New(fault.Invalid, "the operator's tokens work only in the default namespace; sign with a key of that namespace")
			}
			node, err := a.node()
			if err != nil {
				return err
			}
			token, err := node.Token(path.Escaped()+sas.LentSuffix, life)
			if err != nil {
				return err
			}
			return a.printLine(map[string]string{"token": token, "expires": time.Now().Add(life).UTC().Format(time.RFC3339)}, "%s", token)
		},
	}
	durationVar(command.Flags(), &life, "ttl", time.Hour, "how long the token works")
	return command
}
