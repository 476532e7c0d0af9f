package fakeaws

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"net/http"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
)

// Config makes SDK clients that reach the cloud without a socket. Their calls carry caller.
func (c *Cloud) Config(caller string) aws.Config {
	return aws.Config{
		Region:       Region,
		Credentials:  credentials.NewStaticCredentialsProvider("test", "test", ""),
		BaseEndpoint: aws.String("http://127.0.0.1"),
		HTTPClient:   directClient{cloud: c, caller: caller},

		// The defaults of the SDK's config loader.
		RequestChecksumCalculation: aws.RequestChecksumCalculationWhenSupported,
		ResponseChecksumValidation: aws.ResponseChecksumValidationWhenSupported,
	}
}

type directClient struct {
	cloud  *Cloud
	caller string
}

func (d directClient) Do(r *http.Request) (*http.Response, error) {
	out, err := d.cloud.serve(r, d.caller)
	if err != nil {
		return nil, err
	}
	response := &http.Response{
		Status: http.StatusText(out.status), StatusCode: out.status,
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Header: out.header, Request: r,
		Body: out.events, ContentLength: -1,
	}
	if out.events == nil {
		response.Body = io.NopCloser(bytes.NewReader(out.body))
		response.ContentLength = int64(len(out.body))
	}
	return response, nil
}

// ServeHTTP serves every service on one address, S3 in path style.
func (c *Cloud) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	out, err := c.serve(r, signatureOf(r).accessKey)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	maps.Copy(w.Header(), out.header)
	w.WriteHeader(out.status)
	if out.events == nil {
		_, _ = w.Write(out.body) // a client that has gone needs no reply
		return
	}
	defer out.events.Close()
	control := http.NewResponseController(w)
	buffer := make([]byte, 32<<10)
	for control.Flush() == nil {
		n, err := out.events.Read(buffer)
		if errors.Is(err, io.EOF) {
			return
		}
		if err == nil {
			_, err = w.Write(buffer[:n])
		}
		if err != nil {
			panic(http.ErrAbortHandler)
		}
	}
}
