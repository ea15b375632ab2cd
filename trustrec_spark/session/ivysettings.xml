<!-- The local Maven repository, then Maven Central or the mirror that jars.py names. -->
<ivysettings>
  <settings defaultResolver="maven"/>
  <resolvers>
    <chain name="maven" returnFirst="true">
      <ibiblio name="local" m2compatible="true" usepoms="false" root="${local.repository}"/>
      <ibiblio name="remote" m2compatible="true" usepoms="false"/>
    </chain>
  </resolvers>
</ivysettings>
