# Stateless replicas, whose databases are only caches. Needs the Secret meshplan-tokens; takes exported calibrations
# from the ConfigMap meshplan-calibrations, if there is one.
apiVersion: v1
kind: Service
metadata:
  name: meshplan-replicas
  labels: {app.kubernetes.io/name: meshplan-replicas}
spec:
  selector: {app.kubernetes.io/name: meshplan-replicas}
  # A plan's id is known to the replica that made it, so a client's polls should go there.
  sessionAffinity: ClientIP
  ports:
    - {name: http, port: 8080, targetPort: http}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: meshplan-replicas
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels: {app.kubernetes.io/name: meshplan-replicas}
  template:
    metadata:
      labels: {app.kubernetes.io/name: meshplan-replicas}
    spec:
      automountServiceAccountToken: false
      # Otherwise Kubernetes sets MESHPLAN_* variables of its own, after the Service's name.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: meshplan
          image: meshplan
          ports:
            - {name: http, containerPort: 8080}
          env:
            - {name: MESHPLAN_TOKEN_FILE, value: /etc/meshplan/tokens/tokens}
            - {name: MESHPLAN_CALIBRATION_DIR, value: /etc/meshplan/calibrations}
            - {name: MESHPLAN_PLAN_STORE_MIB, value: "1024"}
          resources:
            requests: {cpu: "2", memory: 512Mi}
            limits: {cpu: "4", memory: 2Gi}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 1
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          lifecycle:
            # Keeps serving until the Service has stopped sending requests here.
            preStop:
              exec: {command: [sleep, "5"]}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
            - {name: tokens, mountPath: /etc/meshplan/tokens, readOnly: true}
            - {name: calibrations, mountPath: /etc/meshplan/calibrations, readOnly: true}
      volumes:
        - {name: tmp, emptyDir: {}}
        - name: tokens
          secret: {secretName: meshplan-tokens}
        - name: calibrations
          configMap: {name: meshplan-calibrations, optional: true}
        - name: data
          emptyDir: {sizeLimit: 4Gi}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: meshplan-replicas}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: meshplan-replicas
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: meshplan-replicas}
