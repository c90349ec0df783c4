# Grafana's built-in InfluxDB source, pointed at a Saltline gateway. See docs/grafana.md.
apiVersion: 1
datasources:
  - name: Saltline
    uid: saltline
    type: influxdb
    access: proxy
    url: http://localhost:8183
    jsonData:
      version: InfluxQL
      # The database that your lines were written to. Until there is one, any name will do.
      dbName: saltline
      httpMode: POST
    # A token from `saltline token create --read`, in Grafana's environment. A gateway without tokens needs none.
    user: grafana
    secureJsonData:
      password: $SALTLINE_TOKEN
