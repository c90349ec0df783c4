# Loads the dashboards in this folder. See docs/grafana.md.
apiVersion: 1
providers:
  - name: Saltline
    type: file
    allowUiUpdates: true
    options:
      path: /var/lib/grafana/dashboards/saltline
