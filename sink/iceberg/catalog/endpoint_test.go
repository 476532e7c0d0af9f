package catalog_test

import (
	"net/url"
	"testing"

	"github.com/aws/aws-sdk-go-v2/config"

	"s3-loader/sink/iceberg/catalog"
)

func TestS3TablesHonoursItsServicesEndpoint(t *testing.T) {
	t.Setenv("AWS_ENDPOINT_URL_S3TABLES", "http://127.0.0.1:2")
	w := newWorld()
	w.prefix = url.QueryEscape(bucketARN)
	opts := w.options(catalog.S3Tables, nil)
	opts.Warehouse = bucketARN
	opts.AWS.ConfigSources = []any{config.EnvConfig{}}
	create(t, opts, nil)
	if got := w.last().URL.Host; got != "127.0.0.1:2" {
		t.Errorf("called %s", got)
	}
}
