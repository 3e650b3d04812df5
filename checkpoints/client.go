package checkpoints

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azeventhubs/v2"
)

// Store implements azeventhubs.CheckpointStore. It is safe for concurrent use.
type Store struct {
	connection azeventhubs.ConnectionStringProperties
	pipeline   runtime.Pipeline
}

// Options are those of New.
type Options struct {
	// TLSConfig is the one that the ConsumerClient is given, if any.
	TLSConfig *tls.Config
	// Retry, where it is zero, keeps trying for about a minute: a processor stops
	// at its store's first error, and should outlast a restart of the node.
	Retry policy.RetryOptions
}

// New returns a store on the node of a connection string, whose key needs the
// listen right on the hub. It makes no request. options may be nil.
func New(connectionString string, options *Options) (*Store, error) {
	connection, err := azeventhubs.ParseConnectionString(connectionString)
	if err != nil {
		return nil, fmt.Errorf("checkpoints: %w", err)
	}
	options = cmp.Or(options, &Options{})
	retry := options.Retry
	retry.MaxRetries, retry.RetryDelay = cmp.Or(retry.MaxRetries, 15), cmp.Or(retry.RetryDelay, 200*time.Millisecond)
	retry.MaxRetryDelay, retry.TryTimeout = cmp.Or(retry.MaxRetryDelay, 5*time.Second), cmp.Or(retry.TryTimeout, 30*time.Second)
	if retry.ShouldRetry == nil {
		retry.ShouldRetry = worthRetrying
	}
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: options.TLSConfig.Clone(), IdleConnTimeout: time.Minute}
	return &Store{connection, runtime.NewPipeline("halfway-checkpoints", "v1", runtime.PipelineOptions{}, &policy.ClientOptions{
		Retry: retry, Transport: &http.Client{Transport: transport},
	})}, nil
}

func worthRetrying(response *http.Response, err error) bool {
	if err != nil {
		untrusted := new(tls.CertificateVerificationError)
		return !errors.As(err, &untrusted)
	}
	return response.StatusCode >= http.StatusInternalServerError
}

// call sends items, if there are any, and returns those of the answer.
func call[T any](ctx context.Context, s *Store, method string, g group, resource string, items []T) (answer []T, _ error) {
	address := url.URL{Scheme: "https", Host: s.connection.FullyQualifiedNamespace, Path: "/" + g.hub + "/consumergroups/" + g.name + "/" + resource}
	if s.connection.Emulator {
		address.Scheme = "http"
	}
	request, err := runtime.NewRequest(ctx, method, address.String())
	if err == nil && items != nil {
		err = runtime.MarshalAsJSON(request, items)
	}
	if err != nil {
		return nil, err
	}
	request.Raw().Header.Set("Accept", "application/json")
	request.Raw().Header.Set("Authorization", s.token(address))
	response, err := s.pipeline.Do(request)
	if err != nil {
		return nil, err
	}
	if !runtime.HasStatusCode(response, http.StatusOK, http.StatusNoContent) {
		return nil, runtime.NewResponseError(response)
	}
	err = runtime.UnmarshalAsJSON(response, &answer)
	return answer, err
}

// token is good for one address alone.
func (s *Store) token(address url.URL) string {
	c := s.connection
	if c.SharedAccessSignature != nil {
		return *c.SharedAccessSignature
	}
	resource, expiry := url.QueryEscape(address.String()), time.Now().Add(time.Hour).Unix()
	mac := hmac.New(sha256.New, []byte(*c.SharedAccessKey))
	fmt.Fprintf(mac, "%s\n%d", resource, expiry)
	signature := base64.StdEncoding.EncodeToString(mac.Sum(nil))
	return fmt.Sprintf("SharedAccessSignature sr=%s&sig=%s&se=%d&skn=%s", resource, url.QueryEscape(signature), expiry, url.QueryEscape(*c.SharedAccessKeyName))
}
